import json
import shutil
import threading
from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from houghforest.app.project import Project
from houghforest.app.routes import labelling_app
from houghforest.app.server import LOOPBACK, listen, private, server_of
from houghforest.runtime import Runtime

PATIENCE = 240_000


@pytest.fixture(scope="session")
def truth(scenes):
    return scenes(8, seed=5, size=(256, 192), objects=(6, 6), side=(28, 38))


@pytest.fixture
def folder(truth, tmp_path):
    """The scenes of `truth` as files, without labels."""
    (folder := tmp_path / "photos").mkdir()
    for sample in truth:
        Image.fromarray(sample.read().pixels).save(folder / sample.name)
    return folder


@pytest.fixture
def saved(folder, truth):
    """`saved(number)` is the LabelMe file of an image."""
    return lambda n: json.loads((folder / truth[n].name).with_suffix(".json").read_text())


class Served(NamedTuple):
    address: str
    project: Project


@pytest.fixture
def serve():
    """`serve(folder)` runs the page's server in this process. It trains only when asked to."""

    def start(folder, model=None):
        project = stack.enter_context(closing(Project(folder, model, Runtime(1))))
        project.trainer.run = lambda: None
        project.start()
        listener = stack.enter_context(listen(LOOPBACK, 0))
        server = server_of(private(labelling_app(project), "token"), 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return Served(f"http://{LOOPBACK}:{listener.getsockname()[1]}/token/", project)

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Tab:
    """The page in a browser, worked in the pixels of its image."""

    def __init__(self, page):
        self.page = page

    def at(self, point):
        script = """async (point) => {
            const { viewer } = await import("./tools.js");
            const { left, top } = viewer.canvas.getBoundingClientRect();
            return point.map((x, i) => [left, top][i] + (x - viewer.corner[i]) * viewer.zoom);
        }"""
        return self.page.evaluate(script, list(map(float, point)))

    def click(self, box, **options):
        self.page.mouse.click(*self.at([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]), **options)
        self.settle()

    def drag(self, x0, y0, x1, y1):
        self.page.mouse.move(*self.at([x0, y0]))
        self.page.mouse.down()
        self.page.mouse.move(*self.at([x1, y1]), steps=2)
        self.page.mouse.up()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def add_class(self, name):
        self.page.fill("#class-name", name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#classes [aria-pressed=true] .name")).to_have_text(name)

    def settle(self):
        expect(self.page.locator("#canvas")).not_to_have_css("cursor", "progress")
        expect(self.page.locator("#saved")).not_to_have_text("Saving…")

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)


@pytest.fixture
def visit(browser):
    """`visit(address)` opens a `Tab`. No test may cause an error, or a request to another place."""
    faults = []

    def open_tab(address):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda r: address[:-6] in r.url or faults.append(r.url))
        page.goto(address)
        page.wait_for_selector("#name:not(:empty)", state="attached")
        return Tab(page)

    with browser.new_context(viewport={"width": 1200, "height": 700}) as context:
        context.set_default_timeout(PATIENCE)
        yield open_tab
    assert not faults
