"""The node's page in a real browser. With SCREENSHOTS set to a directory, pictures of it are left there."""

import os
from pathlib import Path

import pytest

from browser import Browser
from harness import make_tar, wait_for
from web_node import ADDRESS, Web

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def web(make_node, browser, request):
    yield Web(make_node(ADDRESS).start())
    if folder := os.environ.get("SCREENSHOTS"):
        browser.screenshot(Path(folder, f"{request.node.name}.png"))
    assert browser.evaluate("document.querySelectorAll('img').length") == 0
    browser.call("Page.navigate", url="about:blank")
    assert browser.errors == []


def test_page_shows_which_fetch_holds_up_a_container(web, browser, http):
    url = http.add("env.tgz", make_tar({"a": os.urandom(1 << 20)}))
    http.stall("env.tgz", 1 << 19)
    quick = web.node.file("quick", "1")
    web.node.nmctl_in_background(
        "run", "--archive", f"{url}?signature=hidden#slow", "--file", quick, "--", "sleep", "600"
    )
    browser.call("Page.navigate", url=web.url("/"))

    browser.wait_for_text("#health", "Healthy")
    browser.wait_for_text("#disks tr", str(web.node.local_dir))
    assert "slow" in browser.wait_for_text("#containers tr", "localizing")
    browser.click("#containers button")
    assert url in browser.wait_for_text("#containers .detail", "pending")
    assert "100%" not in browser.wait_for_text("#cache tr", url)

    http.resume()
    assert "slow" in browser.wait_for_text("#containers tr", "running")
    wait_for(lambda: "100%" in browser.wait_for_text("#cache tr", url))
    assert web.node.json("ps")[0]["id"] in browser.wait_for_text("#cache tr", url)
    assert browser.evaluate("document.querySelector('#containers .fetching').offsetWidth") > 2
    assert "hidden" not in browser.evaluate("document.body.innerText")


def test_names_and_diagnostics_stay_text(web, browser):
    web.node.sh("true", "--file", f"file:/no/such/file#{MARKUP}", check=False)
    web.node.sh("true", "--archive", web.node.file("a.tgz", make_tar({f"../{MARKUP}": b""})), check=False)
    browser.call("Page.navigate", url=web.url("/node"))

    assert "failed (-1000)" in browser.wait_for_text("#containers tr", MARKUP)
    browser.click("#containers button")
    browser.wait_for_text("#containers pre", MARKUP)

    web.node.stop("nmd")
    browser.wait_for_text("#health", "Unreachable")


def test_log_follows_live_and_stays_text(web, browser):
    container, run = web.start_container(f"echo 'before {MARKUP}' >app.log")
    browser.call("Page.navigate", url=web.url(f"/node/container/{container['id']}"))
    browser.wait_for_text("#containers a", "Logs")
    browser.click("#containers a")
    browser.wait_for_text(".files a", "app.log")
    browser.click(".files a[href*='app.log']")
    browser.wait_for_text("#following", "Following live")

    with open(container["logs"] / "app.log", "ab", buffering=0) as log:
        log.write(f"after {MARKUP} ".encode() + "é".encode()[:1])
        browser.wait_for_text("#log", "after")
        log.write("é".encode()[1:])
    web.finish(container, run)

    browser.wait_for_text("#following", "ended")
    assert browser.wait_for_text("#log", "after") == f"before {MARKUP}\nafter {MARKUP} é"
