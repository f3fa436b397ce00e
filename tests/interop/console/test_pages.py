"""The pages in Chromium. SCREENSHOTS names a folder to keep a picture of each in, wide and narrow."""

import csv
import os
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x id=owned>\"'</svg>"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(site):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=site.find(os.environ.get("CHROMIUM", "chromium")))
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


@pytest.fixture(scope="module")
def model(levee, plant):
    levee("train", plant / "history.csv", "-o", plant / "console.onnx")
    return plant / "console.onnx"


def start_agent(site, model, *flags):
    shutil.copy(model, site.folder / "plant.onnx")
    settings = ["--id", "north", "--state-dir", "state", "--model", "plant.onnx", "--topic", "plant"]
    return site.spawn("levee-agent", "run", "--broker", site.broker.url, "--metrics-interval", "1s", *settings, *flags)


def replay_into_the_first_attack(site, plant):
    rows = (plant / "attacks.csv").read_text().splitlines()
    onset = next(number for number, row in enumerate(rows) if row.endswith(",1"))
    (site.folder / "part.csv").write_text("\n".join(rows[: onset + 8]))
    site.run("levee", "replay", "part.csv", "--broker", site.broker.url, "--topic", "plant")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(300):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the keyboard cannot reach it")


def follow(page, link):
    tab_to(page, link)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def submit(page, form, comment):
    tab_to(page, page.get_by_role("form", name=form, exact=True).locator("[name=comment]"))
    page.keyboard.type(comment)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def look(page, name):
    for width in [360, 1280]:
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{name} is wider than {width}"
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True)


def test_by_keyboard_an_attack_is_seen_acknowledged_and_accepted_and_all_is_kept(site, page, plant, model):
    site.run("levee", "keygen", "-p", "operator.pub", "-s", "operator.key")
    console = site.start_console("--operator-key", "operator.key")
    start_agent(site, model, "--operator-key", "operator.pub")
    page.goto(site.url)
    expect(page.get_by_text("✕ Blind")).to_be_visible()
    page.evaluate("window.isNotReloaded = true")
    replay_into_the_first_attack(site, plant)
    link = page.locator("tr.new a").first
    link.wait_for()
    assert page.evaluate("window.isNotReloaded")
    look(page, "fleet")

    follow(page, link)
    line = page.locator("figure svg polyline[stroke='#1C2126']").first
    assert line.bounding_box()["width"] > 200 and line.bounding_box()["height"] > 10
    expect(page.get_by_role("listitem").first).to_contain_text("L_T2")
    submit(page, "Acknowledge", "the crew is on its way")
    look(page, "alarm")
    submit(page, "Accept as normal", "a new gauge")
    expect(page.get_by_text("The agent confirms")).to_be_visible()
    expect(page.get_by_text("Accepted as normal by")).to_be_visible()
    assert "a new gauge" in site.log("levee-agent")

    site.kill(console)
    expect(page.get_by_text("The console does not answer")).to_be_visible()
    site.start_console("--operator-key", "operator.key")
    expect(page.get_by_text("The console does not answer")).to_be_hidden()
    page.reload()
    for text in ["the crew is on its way", "a new gauge", "The agent confirms", "Accepted as normal by"]:
        expect(page.get_by_text(text)).to_be_visible()
    expect(line).to_be_visible()

    follow(page, page.get_by_role("link", name="Detectors"))
    look(page, "detectors")
    follow(page, page.get_by_role("link", name="north / plant"))
    submit(page, "Start maintenance", "flushing")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Maintenance")
    look(page, "detector")
    submit(page, "End maintenance", "done")
    expect(page.get_by_role("form", name="End maintenance")).to_be_hidden()
    follow(page, page.get_by_role("link", name="Its alarms"))
    expect(page.get_by_role("cell", name="Accepted")).to_be_visible()
    look(page, "alarms")


def test_without_a_key_the_page_gives_a_command_that_works_and_what_is_lost_shows(site, page, plant, model):
    site.start_console()
    agent = start_agent(site, model)
    page.goto(site.url)
    expect(page.get_by_text("✕ Blind")).to_be_visible()
    replay_into_the_first_attack(site, plant)
    follow(page, page.locator("tr.new a").first)
    submit(page, "Accept as normal", "it's $fine")
    look(page, "command")
    program, verb, *rest = shlex.split(page.locator("pre").inner_text())
    assert "it's $fine" in site.run(program, verb, "--state-dir", "state", *rest).stdout
    follow(page, page.get_by_role("link", name="Back"))
    expect(page.get_by_text("Accepted as normal by")).to_be_visible()

    follow(page, page.get_by_role("link", name="north / plant"))
    expect(page.get_by_role("row", name="Inference")).to_contain_text("µs")

    page.goto(site.url)
    site.kill(agent)
    expect(page.get_by_text("✕ Offline")).to_be_visible()
    agent = start_agent(site, model)
    expect(page.get_by_text("✕ Offline")).to_be_hidden()
    site.broker.stop()
    site.kill(agent)
    expect(page.get_by_text("No broker since")).to_be_visible()
    assert page.title().startswith("NO BROKER")
    look(page, "no-broker")
    site.broker.start()
    expect(page.get_by_text("No broker since")).to_be_hidden()
    expect(page.get_by_text("? Unknown")).to_be_visible()


def test_text_from_the_broker_stays_text_and_can_be_searched_and_exported(site, page):
    site.start_console()
    series = {"signal": HOSTILE, "unit": HOSTILE, "observed": [1, None, 3e38], "expected": [-3e38]}
    trend = {"start": "9998-01-01T00:00:00Z", "period_s": 1e300, "signals": [series, series | {"observed": []}]}
    suspects = [{"signal": HOSTILE, "observed": 1, "expected": 2, "text": HOSTILE}]
    hostile = site.event(HOSTILE, reason=f"=1+1 {HOSTILE}", suspects=suspects, trend=trend, priority="high")
    site.publish("levee/<img src=x id=owned>/@plant/alarm", hostile, "not JSON", *map(site.event, map(str, range(120))))
    site.wait_until(lambda: site.query("SELECT count(*) FROM events") == [(121,)])
    for path in ["/", "/alarms/1", "/alarms?priority=high", "/detectors", "/detectors/1"]:
        assert page.goto(site.url + path).ok
        assert "<img src=x id=owned>" in page.locator("main").inner_text() and page.locator("#owned").count() == 0
    expect(page.get_by_text("A message could not be used")).to_be_visible()

    page.goto(site.url + "/alarms")
    follow(page, page.get_by_role("link", name="Earlier"))
    expect(page.locator("tbody tr")).to_have_count(21)
    page.get_by_label("Search").fill("svg")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    [row] = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert (row["reason"], row["detector"]) == (f"'=1+1 {HOSTILE}", "'@plant")


def test_signing_in_and_out_by_keyboard(site, page):
    site.run("levee", "password", "kim", "--users", "users", input="correct horse\n")
    site.start_console("--users", "users")
    page.goto(site.url)
    look(page, "sign-in")
    expect(page.get_by_label("Name")).to_be_focused()
    page.keyboard.type("kim")
    page.keyboard.press("Tab")
    page.keyboard.type("correct horse\n")
    expect(page.get_by_text("No agent has published")).to_be_visible()
    follow(page, page.get_by_role("button", name="Sign out"))
    assert page.goto(site.url).url.endswith("/sign-in")
