"""review.html in a real browser, from a file and with no network."""

import os
import shutil
import time
from dataclasses import replace

import pytest
from helpers import save, scan, write_folder

import dcpseg
from dcpseg.scripts.files import read_csv
from dcpseg.scripts.study.measurements import Ledger
from dcpseg.scripts.study.review import review_page

AWKWARD = "=<img src=x onerror=alert(1)>,'\"é"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    names = [os.environ.get("DCPSEG_TEST_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("install Chromium, or give its path in DCPSEG_TEST_BROWSER")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-sync"])
        yield browser.new_page(offline=True)
        browser.close()


def test_a_review_is_made_saved_and_read_back(page, stored, tmp_path):
    data = write_folder(tmp_path / "data", 1, 2)
    save(data / "images" / f"{AWKWARD}.nii", -scan(3)[0])
    out = dcpseg.measure(data, tmp_path / "out", stored).parent
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("requestfailed", lambda request: faults.append(request.url) if "ABORT" not in request.failure else None)
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else faults.append(dialog))
    page.goto((out / "review.html").as_uri())
    order = page.locator("#list button").all_inner_texts()
    assert (order[0], order[-1]) == (AWKWARD, "case0") and "unlike the training scans" in page.inner_text("#doubt")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6
    assert page.locator("figure b").all_inner_texts()[:4] == list("RLAP")

    page.keyboard.press("r")
    axial = page.locator("figure").first
    start = int(axial.locator("input").input_value())
    page.keyboard.press("ArrowUp")
    assert axial.locator("figcaption").inner_text() == f"axial, slice {start + 2} of 12"
    axial.hover()
    page.mouse.wheel(0, 100)
    axial.get_by_text(f"slice {start + 1} of").wait_for()
    view, strip = (axial.locator(part).bounding_box() for part in (".view", ".mask"))
    assert view["y"] - strip["y"] == pytest.approx(start * view["height"], abs=1)
    page.screenshot(path=tmp_path / "review.png")
    page.click("#accept")
    page.reload()
    assert page.inner_text("#progress") == "1 accepted, 1 rejected, 2 to go"
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(out / download.value.suggested_filename)
    marks = {row["case"]: row["review"] for row in read_csv(dcpseg.measure(data, out))}
    assert [marks[case] for case in order] == ["rejected", "accepted", "", ""]
    assert (out / "drafts" / f"{AWKWARD}.seg.nrrd").exists()

    one = Ledger.read(out / ".dcpseg-measurements.json").measurements["case1"]
    many = [replace(one, case=f"scan {n}", confidence=n / 2000) for n in range(2000)]
    text = review_page("many", many, {m.case: "" for m in many}, {1: "a"}, {1: (1, 0, 0)})
    (out / "many.html").write_text(text, encoding="utf-8")
    began = time.monotonic()
    page.goto((out / "many.html").as_uri())
    page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
    seconds = time.monotonic() - began
    print(f"2,000 scans opened in {seconds:.2f} s")
    assert seconds < 3 and page.locator("#list button").count() == 2000 and not faults
