import re
import shlex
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
LONG_NAME = "survey_2026/" + "DJI_20260612093011_0042_" * 4 + ".jpg"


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


@pytest.fixture(scope="module")
def crowded(evaluation):
    """Forty images with long names, and more mistakes than a gallery shows at first."""
    matches = [replace(m, sample=replace(m.sample, name=LONG_NAME)) for m in evaluation.matches]
    return replace(evaluation, matches=matches * 10)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report. No test may cause an error or a request for another file."""
    path, page, trouble = tmp_path / "report.html", browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))

    def open_page(evaluation, **options):
        path.write_text(html_report(evaluation, title=FILE, **options), "utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not trouble


@pytest.fixture
def page(open_report, evaluation):
    return open_report(evaluation)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def numbers(page, table):
    cells = (row.locator("td").all_text_contents()[1:] for row in page.locator(f"{table} tr").all())
    return np.array([[float(cell or 0) for cell in row] for row in cells if row])


def test_the_page_opens_at_the_thresholds_of_the_model(page, evaluation):
    ap50 = f"{100 * evaluation.ap50:.1f}"
    assert texts(page, "#headline strong") == ["50.0%", "16", "8", "8", ap50]
    assert texts(page, "#confusion tr:nth-child(2) td") == [NAMES[0], "4", "2", "2"]
    others = [other for name in texts(page, "#misses b")[:4] for other in {*NAMES} - {name}]
    reasons = [f"taken for {name}" for name in others] + ["below the threshold"] * 4
    assert texts(page, "#misses span") == reasons
    assert texts(page, "#false-alarms span")[4:] == ["a second box on one object"] * 4
    assert page.locator("#curves polyline").count() == 2
    assert page.locator("#counts circle").count() == 8
    assert texts(page, "#option code") == ["houghforest predict MODEL INPUT"]


def test_the_slider_trades_misses_for_false_alarms(page):
    seen = []
    for position in "0", "16":
        page.locator("#slider").fill(position)
        tiles = [page.locator(f"#{name} figure").count() for name in ("misses", "false-alarms")]
        seen.append([*texts(page, "#confidence"), texts(page, "#headline strong")[1], *tiles])
    assert seen == [["0.05", "20", 4, 8], ["0.85", "8", 8, 0]]
    assert texts(page, "#option code")[0].endswith("INPUT --confidence 0.85")
    page.locator("#class").select_option(label=NAMES[0])
    assert shlex.split(texts(page, "#option code")[0])[-1] == f"{NAMES[0]}=0.85"
    page.locator("#learned").check()
    assert texts(page, "#headline strong")[1] == "8"


def test_the_figures_agree_with_each_other_at_every_threshold(open_report, crowded):
    page = open_report(crowded)
    for position in "0", "9", "14":
        page.locator("#slider").fill(position)
        _, labelled, found, right, false, missed = numbers(page, "#tally").T
        confusion = numbers(page, "#confusion")
        assert (confusion.diagonal()[:-1] == right[:-1]).all()
        assert (confusion.sum(0)[:-1] == found[:-1]).all()
        assert (confusion.sum(1)[:-1] == labelled[:-1]).all()
        assert texts(page, "#headline strong")[1:4] == [
            f"{n[-1]:.0f}" for n in (found, false, missed)
        ]
        assert texts(page, "#misses-shown") == [f"16 of {missed[-1]:.0f}"]
        assert f"{found[0]:.0f} found where {labelled[0]:.0f}" in texts(page, "#verdicts li")[0]
    assert texts(page, "#miscounts-shown")[0].startswith("8 of 40 miscounted")


def test_the_page_starts_with_a_sentence_for_each_class_and_the_warnings(open_report, crowded):
    page = open_report(crowded, warnings=[FILE])
    first, _ = texts(page, "header #verdicts li")
    low, high = map(int, re.search(r"100 found means (\d+) to (\d+) real", first).groups())
    assert first.startswith(NAMES[0]) and "miscounted by 50%" in first and 70 < low < 100 < high
    assert texts(page, "header #warnings li") == [f"Warning: {FILE}"]


def test_unfamiliar_images_are_named_at_the_top_and_marked_at_each_mistake(open_report, evaluation):
    first, *others = evaluation.matches
    odd = match(replace(first.found, unfamiliar=True), replace(first.sample, name="odd.png"))
    page = open_report(replace(evaluation, matches=[odd, *others]))
    (warning,) = texts(page, "header #warnings li")
    assert "1 of 4 is unlike the training images" in warning and warning.endswith(": odd.png")
    for place in "figure .file", "#miscounts td:first-child":
        assert set(texts(page, place)) == {FILE, "odd.png (unfamiliar)"}


def test_a_few_labels_promise_nothing(page):
    assert all("too few to say" in text for text in texts(page, "#verdicts li"))


def cut_off(page):
    """The text that is clipped by its own element, or that lies beyond the page's right edge."""
    return page.evaluate(
        """[...document.querySelectorAll("li, p, td, th, figcaption > *")]
        .filter((e) => e.scrollWidth > e.clientWidth + 1
          || e.getBoundingClientRect().right > innerWidth + 1)
        .map((e) => e.closest(".wide") ? "table" : e.textContent)"""
    )


def test_at_a_phones_width_only_tables_scroll_and_mistakes_keep_their_names(open_report, crowded):
    page = open_report(crowded)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert set(cut_off(page)) <= {"table"}
    assert set(texts(page, "figure .file")) == {LONG_NAME}
    assert all(re.fullmatch(r"x \d+, y \d+", place) for place in texts(page, "figure .place"))


def test_every_column_and_picture_is_printed_on_a4(open_report, crowded):
    classes = (*NAMES, *(f"a_class_with_a_long_name_{number}" for number in range(10)))
    matches = [match(replace(m.found, classes=classes), m.sample) for m in crowded.matches]
    page = open_report(Evaluation(matches, dict.fromkeys(classes, 0.5)))
    page.evaluate("""addEventListener("beforeprint", () => {
        window.printed = document.querySelectorAll("#misses figure").length })""")
    pdf = page.pdf(prefer_css_page_size=True)
    width, height = map(float, re.search(rb"MediaBox \[0 0 (\S+) (\S+)]", pdf).groups())
    assert (width, height) == pytest.approx((595, 842), abs=1)
    assert page.evaluate("printed") == 50 and texts(page, "#misses-shown") == ["16 of 80"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": round((210 - 2 * 14) / 25.4 * 96), "height": 1000})
    assert not cut_off(page)


def test_the_keyboard_reaches_every_control(open_report, crowded):
    page = open_report(crowded)
    for key in "Tab", "Tab", "ArrowLeft":
        page.keyboard.press(key)
    assert texts(page, "#confidence") == ["0.45"]
    reached = []
    for _ in range(5):
        page.keyboard.press("Tab")
        reached.append(
            page.evaluate("document.activeElement.id || document.activeElement.ariaLabel")
        )
    assert reached == ["class", "Counts", "Scores", "Confusion", "misses-more"]
    for shown in "80 of 80", "16 of 80":
        page.keyboard.press("Enter")
        assert texts(page, "#misses-shown") == [shown]


def test_choosing_a_class_hides_the_others(page):
    page.locator("#class").select_option(label=NAMES[1])
    assert {text.split()[0] for text in texts(page, "figure b")} == {NAMES[1]}
    assert page.locator("#curves polyline").count() == 1


def test_names_of_files_and_classes_stay_text(page):
    assert page.title() == FILE and set(texts(page, "figure .file")) == {FILE}
    assert texts(page, "#scores td:first-child") == [*NAMES, "all classes"]
    assert page.locator("#injected, img").count() == 0


def test_a_thousand_images_stay_far_under_ten_megabytes(evaluation):
    many = replace(evaluation, matches=list(evaluation.matches) * 250)
    assert len(html_report(many).encode()) < 2_000_000
