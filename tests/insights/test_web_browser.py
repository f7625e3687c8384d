"""A real alerter's pages in Chromium, on both sources."""

import os
import re
import tomllib
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, chromium, scrolls_sideways, visiting
from tests.support.monitoring import http_server, prometheus
from tests.support.pages import HOSTILE, RUNNING_ID, cluster_text, fill_store, text_of
from tests.support.processes import REPOSITORY, fetch, wait_for

DOWN = {
    "alert": "Down",
    "expr": 'hpc_slurm_node_reason_info{reason!~"Planned.*"}',
    "labels": {"severity": "critical"},
    "annotations": {
        "summary": "{{ $labels.reason }}",
        "description": "`{{ $labels.reason }}`",
        "runbook_url": "javascript:f()",
    },
}
SLOW = {"alert": "Slow", "expr": "hpc_node_up == 0", "for": "1h"}
RISKY = {"alert": "Risky", "model": {"name": "job-failure", "above": 0.99}}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def exporter():
    """Its `text` is what it serves."""

    def respond(path, _):
        return (200, respond.text.encode()) if path == "/metrics" else (404, b"")

    respond.text = cluster_text("east", 6, reason=HOSTILE) + cluster_text("west", 4, down=0)
    with http_server(respond) as respond.url:
        yield respond


def wait_for_text(url, text):
    wait_for(lambda: text in text_of(fetch(url).decode()), text)


def test_every_page_keeps_users_text_as_text_and_fits_a_phone(browser, site, exporter, tmp_path):
    fill_store(tmp_path / "data", "east", name=HOSTILE)
    site.alerter |= {"exporters": [exporter.url], "data_dir": "data", "interval": "1s"}
    site.rules = [DOWN, SLOW, RISKY]
    site.start("alerter")
    home = f"{site.alerter_url}/"
    wait_for_text(f"{home}jobs", "mostly out of memory")
    with visiting(browser, home, PHONE, color_scheme="dark") as page:
        for path in ("", "alerts", "partitions", "jobs", f"job?id={RUNNING_ID}", "network"):
            assert "default-src 'none'" in page.goto(home + path).headers["content-security-policy"]
            text = page.inner_text("main")
            assert path == "network" or "</title></script>'\"><img src=x onerror=alert(1)>{{7*7}}" in text
            assert not {"\x1b", "\u202e"} & set(text)
            assert not re.search(r'(href|src|action)="(/|\w+:)', page.content()), "a link is not relative"
            for viewport in (DESKTOP, PHONE):
                page.set_viewport_size(viewport)
                assert not scrolls_sideways(page), (path, viewport)

        def drawing():
            return page.evaluate("document.querySelector('canvas').toDataURL()")

        page.set_viewport_size(DESKTOP)
        canvas = page.locator("canvas")
        canvas.press("0")
        at_first = drawing()
        canvas.press("ArrowLeft")
        turned = drawing()
        canvas.drag_to(canvas, source_position={"x": 9, "y": 9}, target_position={"x": 90, "y": 9})
        assert len({at_first, turned, drawing()}) == 3
        canvas.press("0")
        assert drawing() == at_first
        page.get_by_label("Job id").fill(str(RUNNING_ID))
        page.keyboard.press("Enter")
        expect(page.locator("#risk")).to_contain_text("Its risk of failing is")


def test_a_refresh_keeps_the_readers_place_and_tells_of_each_outage(browser, site, exporter, tmp_path):
    with ExitStack() as source:
        site.alerter["prometheus"] = source.enter_context(prometheus(tmp_path, exporter.url.removeprefix("http://")))
        site.alerter |= {"exporters": [exporter.url], "interval": "500ms"}
        site.rules = [DOWN, SLOW]
        alerter = site.start("alerter")
        wait_for_text(f"{site.alerter_url}/partitions", "batch west ? 1 silent ○ 1 planned ✓ 2 ok 16 of 32")
        wait_for_text(f"{site.alerter_url}/", "2 pending")
        with visiting(browser, site.alerter_url, PHONE | {"height": 300}, expected=["ERR_"]) as page:
            summary = page.locator("#pending summary")
            summary.click()
            place = summary.bounding_box()["y"]
            exporter.text = cluster_text("east", 6, down=3, reason=HOSTILE) + cluster_text("west", 4, down=0)
            expect(page.locator("h1")).to_contain_text("3 firing")
            expect(summary).to_be_focused()
            expect(page.locator("#pending")).to_have_attribute("open", "")
            assert summary.bounding_box()["y"] == pytest.approx(place, abs=2)
            source.close()
            expect(page.locator("#doubts")).to_contain_text("The source cannot be read")
            expect(page.locator("h1")).to_contain_text("3 firing")
            alerter.stop()
            expect(page.locator("#stale")).to_contain_text("The alerter does not answer")


def test_the_example_panel_is_found_by_its_entry_point(site, write, tmp_path):
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs/dashboards.md").read_text(), re.DOTALL))
    write("site_panels.py", examples["python"])
    ((group, points),) = tomllib.loads(examples["toml"])["project"]["entry-points"].items()
    listing = "".join(f"{name} = {target}\n" for name, target in points.items())
    write("site_panels-1.dist-info/METADATA", "Name: site-panels\nVersion: 1\n")
    write("site_panels-1.dist-info/entry_points.txt", f"[{group}]\n{listing}")
    site.rules = [SLOW]
    site.start("run", env=os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"})
    wait_for_text(site.alerter_url, f"Busiest nodes Node Load {os.uname().nodename.partition('.')[0]}")
