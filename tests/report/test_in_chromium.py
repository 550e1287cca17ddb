"""The report and the viewer in a real browser."""

import contextlib
import csv
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from commandline import COMMAND, envharness, write_study
from corridor import CORRIDOR
from gallery import FORMULA, MARKUP, run_gallery

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on PATH")]
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
WAIT = 60_000


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    run_gallery(folder := tmp_path_factory.mktemp("gallery"))
    envharness("report", folder)
    return folder


@pytest.fixture(scope="module")
def browser(gallery):
    """After the run, because Playwright leaves an event loop running on this thread."""
    expect.set_options(timeout=WAIT)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@contextlib.contextmanager
def running(*args, **streams):
    with subprocess.Popen([*COMMAND, *map(str, args)], stdout=subprocess.PIPE, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def visiting(browser, address):
    """Fails if the page logs an error, opens a dialog or asks for anything that is not its own."""
    page, troubles = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(str(error)))
    page.on("dialog", lambda dialog: troubles.append(dialog.message))
    page.on("request", lambda sent: sent.url.startswith((address, "data:", "blob:")) or troubles.append(sent.url))
    page.goto(address)
    yield page
    page.close()
    assert troubles == []


@pytest.fixture(params=["report", "viewer"])
def page(request, browser, gallery):
    with contextlib.ExitStack() as stack:
        address = (gallery / "report.html").as_uri()
        if request.param == "viewer":
            address = stack.enter_context(running("view", gallery)).stdout.readline().strip()
        yield stack.enter_context(visiting(browser, address))


def section(page, name):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()
    expect(page.locator("main > article")).to_have_attribute("data-title", name)


def open_story(page):
    page.get_by_role("link", name="Each environment, and how it was made").click()
    page.get_by_role("link", name=FORMULA).first.click()
    expect(page.locator("h1")).to_contain_text(MARKUP)


def test_clicks_lead_from_the_summary_to_one_step_which_has_its_own_link(page):
    open_story(page)
    page.get_by_role("link", name="Step through the witness").first.click()
    page.get_by_role("button", name="Next", exact=True).click()
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile(r"#/episode/\w+\?step=2$"))
    page.reload()
    step = page.locator(".steps > li[aria-current]")
    expect(step.locator("> div").first).to_contain_text("In the fog, you may be at 3")
    expect(step.locator(".base")).to_contain_text("You are at 3")
    expect(step.locator("mark, ins, del").first).to_be_visible()
    expect(step.locator("img")).to_have_js_property("naturalWidth", 120)
    page.keyboard.press("c")
    expect(page).to_have_url(re.compile("#/compare/"))
    expect(page.locator(".steps")).to_contain_text("no way out")


def test_markup_in_a_task_id_rule_observation_skill_or_fault_stays_text(page):
    def shows_as_text(where):
        expect(page.locator(where).filter(has_text=MARKUP).first).to_be_attached()
        assert page.locator("#planted, img[onerror]").count() == 0

    open_story(page)
    shows_as_text("h1")
    shows_as_text("pre.code")
    page.get_by_role("link", name="Step through the witness").first.click()
    shows_as_text(".steps pre")
    for name in ("Skills", "Unscored", "Episodes"):
        section(page, name)
        shows_as_text("main")


def test_every_section_fits_a_narrow_screen_in_either_theme(page):
    page.set_viewport_size({"width": 375, "height": 700})
    backgrounds = set()
    for name in ("Weaknesses", "Rigging", "Skills", "Episodes", "Unscored", "Cost", "Study", "Summary"):
        section(page, name)
        page.keyboard.press("t")
        backgrounds.add(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name
    assert len(backgrounds) == 2


def test_episodes_are_searched_and_filtered(page):
    expect(page.locator("h1")).to_be_visible()
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("no way OUT")
    page.keyboard.press("Enter")
    rows = page.locator("tbody tr:not([hidden])")
    expect(rows.filter(has_text="observe")).to_have_count(0)
    expect(rows.filter(has_text="validate").first).to_be_visible()
    page.get_by_label("Outcome").select_option("unscored")
    expect(rows).to_have_count(0)


def test_a_table_saves_as_csv_with_no_formula_and_a_plot_as_svg(page):
    def saved(kind, holding):
        with page.expect_download() as download:
            page.locator(".card").filter(has_text=holding).locator(f"[data-do={kind}]").first.click()
        return download.value.path().read_text(encoding="utf-8-sig")

    assert len(list(ElementTree.fromstring(saved("svg", "Success before and after rigging")).iter())) > 10
    section(page, "Rigging")
    cells = [cell for row in csv.reader(saved("csv", FORMULA).splitlines()) for cell in row]
    assert any(cell.startswith("'=1+1;'@SUM") for cell in cells)
    assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_the_viewer_follows_a_run(browser, tmp_path):
    policy = {"model": "inbox", "action_format": "text"}
    sections = {"tasks": {"train": 1, "test": 2}, "rollouts": {"evaluate": 1}, "limits": {"concurrency": 1}}
    study, out = write_study(tmp_path, env=CORRIDOR, policy=policy, **sections), tmp_path / "run"

    def wait_for_a_prompt():
        assert any('"id"' in envharness("inbox", out, "--json", code=None).stdout for _ in range(200))

    with running("eval", study, "--out", out, "--yes"):
        wait_for_a_prompt()
        with running("view", out) as viewer, visiting(browser, viewer.stdout.readline().strip()) as page:
            section(page, "Episodes")
            for played in (1, 2):
                expect(page.locator("#state")).to_have_text("unfinished")
                wait_for_a_prompt()
                envharness("inbox", out, "--answer", "<action>quit</action>")
                expect(page.locator("tbody tr")).to_have_count(played)
            expect(page.locator("#state")).to_have_text("complete")
