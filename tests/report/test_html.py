import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from houghforest.data import Detections
from houghforest.evaluation.objects import Evaluation
from houghforest.metrics.matching import match
from houghforest.report.html import html_report

NAMES = ("</script><b id=injected>$data", "__proto__")
FILE = "<img src=x onerror=alert(1)> µ.png"


def with_mistakes(sample):
    """Of four objects: one sure, one doubted, one given the wrong class, and one found twice."""
    truth = replace(sample.objects, classes=NAMES)
    picked = [0, 1, 2, 3, 3]
    class_id = truth.class_id[picked] ^ [0, 0, 1, 0, 0]
    confidence = np.array([0.9, 0.3, 0.8, 0.9, 0.7])
    found = Detections(truth.xyxy[picked], class_id, confidence, NAMES, truth.size)
    return match(found, replace(sample, objects=truth, name=FILE))


@pytest.fixture(scope="module")
def evaluation(scenes):
    matches = [with_mistakes(sample) for sample in scenes(4, objects=(4, 4))]
    return Evaluation(matches, dict.fromkeys(NAMES, 0.5))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, evaluation, tmp_path):
    """The report, open. No test may cause an error or a request for another file."""
    path = tmp_path / "report.html"
    path.write_text(html_report(evaluation, title=FILE), "utf-8")
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert not trouble


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_opens_at_the_thresholds_of_the_model(page, evaluation):
    assert texts(page, "#headline strong")[1:] == [
        "16",
        "50.0%",
        "50.0%",
        f"{100 * evaluation.ap50:.1f}",
    ]
    assert texts(page, "#confusion tr:nth-child(2) td") == [NAMES[0], "4", "2", "2"]
    assert texts(page, "#misses span") == [
        *(
            f"found as {name}"
            for name in texts(page, "#misses b")[:4]
            for name in {*NAMES} - {name}
        ),
        *["found, but weakly"] * 4,
    ]
    assert texts(page, "#false-alarms span")[4:] == ["found twice"] * 4
    assert page.locator("#curves polyline").count() == 2
    assert page.locator("#counts circle").count() == 8


def test_the_slider_trades_misses_for_false_alarms(page):
    seen = []
    for position in "0", "16":
        page.locator("#slider").fill(position)
        tiles = [page.locator(f"#{name} figure").count() for name in ("misses", "false-alarms")]
        seen.append([*texts(page, "#confidence"), texts(page, "#headline strong")[1], *tiles])
    assert seen == [["0.05", "20", 4, 8], ["0.85", "8", 8, 0]]
    page.locator("#learned").check()
    assert texts(page, "#headline strong")[1] == "16"


def test_choosing_a_class_hides_the_others(page):
    page.locator("#class").select_option(label=NAMES[1])
    assert {text.split()[0] for text in texts(page, "figure b")} == {NAMES[1]}
    assert page.locator("#curves polyline").count() == 1


def test_names_of_files_and_classes_stay_text(page):
    assert page.title() == FILE and set(texts(page, "figure small")) == {FILE}
    assert texts(page, "#scores td:first-child") == [*NAMES, "all classes"]
    assert page.locator("#injected, img").count() == 0


def test_a_thousand_images_stay_far_under_ten_megabytes(evaluation):
    many = replace(evaluation, matches=list(evaluation.matches) * 250)
    assert len(html_report(many).encode()) < 2_000_000
