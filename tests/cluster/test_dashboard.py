"""The built-in dashboard, in headless Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from rig import keys_named, wait_for
from tiers import push_to_disk, tier

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="Chromium is missing")

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for argument in (
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def texts(browser, selector):
    """Read in one step, since the page redraws itself."""
    script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent)"
    return browser.execute_script(script, selector)


def wait_to_show(browser, selector, expected):
    wait_for(f"{selector} shows {expected}", lambda: texts(browser, selector) == expected)


def owners(browser):
    return set(texts(browser, "#ring path.synced"))


def test_it_shows_what_compression_saves(rig, browser):
    port = rig.port()
    node = rig.standalone("--http-port", port, "-o", "force_compression")
    with node.client() as client:
        client.store(b"page", b"<p>" * 4096)
        client.get(b"page")
    browser.get(f"http://127.0.0.1:{port}/")
    wait_for("the saving is shown", lambda: "×, saving 12" in "".join(texts(browser, "#pools li")))
    browser.get("about:blank")


def test_it_shows_evictions(rig, browser):
    port = rig.port()
    node = rig.standalone("-t", 1, "-m", 2, "--http-port", port)
    browser.get(f"http://127.0.0.1:{port}/")
    wait_to_show(browser, "#pools li:last-child", ["0 evictions"])
    with node.client() as client:

        def shows_evicting():
            client.set_many(dict.fromkeys(keys_named("large", 50), bytes(100_000)))
            return texts(browser, "#pools li:last-child")[0].startswith("evicting ")

        wait_for("the rate of evictions is shown", shows_evicting)
    browser.get("about:blank")


def test_it_shows_the_disk_tier(rig, browser):
    port = rig.port()
    push_to_disk([rig.standalone(*tier(rig), "--http-port", port)])
    browser.get(f"http://127.0.0.1:{port}/")
    wait_to_show(browser, "#pools small", ["disk 0 B of 128 MiB"])
    wait_to_show(browser, "#sizing-note", ["no forecast with a disk tier"])
    assert "disk 0 B of 128 MiB" in texts(browser, "#nodes small")
    browser.get("about:blank")


def test_it_draws_the_sizing_forecast(rig, browser):
    port = rig.port()
    node = rig.standalone("-t", 1, "--http-port", port)
    browser.get(f"http://127.0.0.1:{port}/")
    wait_to_show(browser, "#sizing-note", ["too few reads yet"])
    with node.client() as client:
        client.store(b"there", b"v")
        client.get_many([b"there", b"absent"] * 5000)
    wait_to_show(browser, "#sizing", ["50.0%"])
    assert texts(browser, "#sizing-chart .line") == [""]
    browser.get("about:blank")


def test_it_shows_a_cluster_lose_a_node_and_heal(rig, browser):
    port = rig.port()
    each = [("--http-port", port), ("--zone", MARKUP), ()]
    cluster = rig.cluster(3, "-t", 1, each=each)
    named = cluster.add("-t", 1, "--name", MARKUP)
    cluster.settle()
    with cluster[1].client() as client:
        client.set_many(dict.fromkeys(keys_named("secret", 500), b"classified"))
        browser.get(f"http://127.0.0.1:{port}/")
        wait_to_show(browser, "#state", ["ok"])

        def shows_hit_ratio():
            client.get_many([b"secret:1", b"secret:2", b"secret:3", b"absent"])
            return texts(browser, "#hit-ratio") == ["75.0%"]

        wait_for("another node's hit ratio is shown", shows_hit_ratio)
    assert texts(browser, "#nodes .name") == [MARKUP, "node1", "node2", "node3"]
    assert owners(browser) == {MARKUP, "node1", "node2", "node3"}
    wait_to_show(browser, "#memory-note", ["of 256 MiB, 500 items"])

    named.kill()
    cluster.settle()
    wait_to_show(browser, "#nodes .pill", ["down", "up", "up", "up"])
    wait_to_show(browser, "#copied", ["100%"])
    assert owners(browser) == {"node1", "node2", "node3"}
    assert texts(browser, "#advice")[0].startswith(f"{MARKUP} is down")
    assert any(MARKUP in event for event in texts(browser, "#events li"))

    assert len(texts(browser, "img")) == 1
    assert "secret" not in browser.page_source
    assert "classified" not in browser.page_source
    assert browser.get_log("browser") == []
    loaded = browser.execute_script("return performance.getEntriesByType('resource')")
    assert {entry["name"].split("/")[2] for entry in loaded} == {f"127.0.0.1:{port}"}

    for node in cluster.others(cluster[0]):
        node.kill()
    wait_to_show(browser, "#state", ["no quorum"])
    wait_for("missing copies are drawn", lambda: texts(browser, "#ring path.missing"))
    cluster[0].kill()
    wait_to_show(browser, "#state", ["unreachable"])


def test_it_shows_an_obstacle_and_a_failing_disk(rig, browser):
    port = rig.port()
    _, diskless, stranger = rig.cluster(3, "-t", 1, each=[("--http-port", port), (), ()])
    stranger.set_flag("--key-file", rig.key_file())
    stranger.restart()
    browser.get(f"http://127.0.0.1:{port}/")
    wait_to_show(browser, "#nodes .down .fault", ["other key"])
    assert texts(browser, "#advice")[0].startswith(f"{stranger.name} is running without")
    diskless.data_dir.rename(rig.dir / "away")
    wait_to_show(browser, "#nodes .fault", ["disk failing", "other key"])


def test_it_shows_a_standalone_node(rig, browser):
    port = rig.port()
    rig.standalone("-t", 1, "--http-port", port)
    browser.get("about:blank")
    browser.get_log("browser")
    browser.get(f"http://127.0.0.1:{port}/")
    wait_to_show(browser, "#state", ["standalone"])
    assert owners(browser) == {"standalone"}
    assert browser.get_log("browser") == []
