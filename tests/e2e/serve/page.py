"""Uses the page at /ui, with one pipeline that works and one that has failed."""

import os
import re
import shutil
import sys

from playwright.sync_api import expect, sync_playwright

URL, NAME = sys.argv[1:]
QUIET = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=60_000)

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    page = browser.new_page(viewport={"width": 1100, "height": 700})
    faults, requested = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requested.append(f"{request.method} {request.url}"))
    page.goto(f"{URL}/ui")

    good, bad = (page.locator("section", has=page.get_by_role("heading", name=name)) for name in [NAME, "<img src=x>"])
    expect(bad.locator(".state")).to_have_text("FAILED")
    expect(bad.locator(".error")).to_contain_text("<b>nowhere")
    expect(page.locator("main img, .error b")).to_have_count(0)
    expect(good.locator(".state")).to_have_text("RUNNING")
    expect(good.locator(".worker")).to_contain_text(URL.removeprefix("http://"))
    expect(good.locator(".rate polyline")).to_have_attribute("points", re.compile(r"^(\S+ ){3}"))
    expect(good.locator(".rate b")).to_have_text(re.compile("^[1-9]"))
    expect(good.locator(".steps")).to_contain_text("mask")
    expect(good.locator(".snapshots")).to_contain_text("4 rows, done")
    good.get_by_text("Columns").click()
    expect(good.locator(".columns")).to_contain_text(re.compile("email.*mask"))
    if picture := os.environ.get("WEIR_SCREENSHOT"):
        page.screenshot(path=picture)

    for button, state in [("Pause", "PAUSED"), ("Resume", "RUNNING")]:
        good.get_by_role("button", name=button).click()
        expect(good.locator(".state")).to_have_text(state)
    with page.expect_response(lambda response: response.url.endswith("/restart")) as restart:
        good.get_by_role("button", name="Restart").click()
    assert restart.value.status == 204
    assert not faults, faults
    assert all(line.split()[1].startswith(URL) for line in requested), requested
    assert "ada@" not in page.content()
