"""The dashboard and the report, in a real browser."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.yard import PATIENCE

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
# Tasks from 4 on wait for `go`. Until `mended`, task 2 exits with 3 and task 5 is killed.
WORK = f"""
    echo 'task {{item}} says' '{MARKUP}'
    [ {{item}} -lt 4 ] || until [ -e go ]; do sleep 0.05; done
    [ -e mended ] || case {{item}} in 2) echo 'no reference: {MARKUP}' >&2; exit 3;; 5) kill -SEGV $$;; esac
    echo 'task {{item}} is done'
"""

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def watched_page(browser, **options):
    """With the list of all that went wrong in it: errors, dialogs, and requests to anywhere else."""
    with browser.new_context(**options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda ask: re.match(r"http://127\.0\.0\.1:|file:", ask.url) or faults.append(ask.url))
        page.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.dismiss())
        )
        yield page, faults


@pytest.fixture
def page(browser):
    with watched_page(browser) as (page, faults):
        yield page
        assert faults == []


def test_a_job_is_watched_and_its_failure_is_read_and_retried(yard, dashboard, page):
    page.goto(dashboard.url)
    expect(page.locator("#jobs")).to_contain_text("No jobs yet")
    yard.submit("--name", MARKUP, "--array", "1-6", "--cpus", "0.1", "--shell", "--", WORK)
    expect(page.locator("#jobs")).to_contain_text("3 of 6 · 1 failed")
    expect(page.locator("#plot canvas")).to_be_visible()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_contain_text(f"Job 1 {MARKUP} running")

    page.get_by_role("searchbox").fill("half typed")
    (yard.folder / "go").touch()
    expect(page.locator("#progress li")).to_have_text(["4 succeeded", "2 failed"])
    expect(page.locator("#why h3")).to_contain_text(["exit code 3"])
    expect(page.locator("#why")).to_contain_text("killed by SIGSEGV")
    expect(page.locator("#timeline rect.failed")).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")

    page.get_by_role("link", name="1.2", exact=True).click()
    expect(page.get_by_role("log")).to_contain_text(f"task 2 says {MARKUP}")
    expect(page.locator("#log .stderr")).to_have_text(f"no reference: {MARKUP}")
    expect(page.locator("#attempt-1")).to_contain_text("jobyard replay 1.2 --attempt 1")
    assert page.locator("main img, main script").count() == 0

    (yard.folder / "mended").touch()
    page.get_by_role("button", name="Retry").press("Enter")
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    expect(page.get_by_role("log")).to_contain_text("task 2 is done")
    page.get_by_role("link", name="Job 1").click()
    page.get_by_role("button", name="Retry").first.click()
    expect(page.get_by_role("status")).to_have_text("1 task will run again.")
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    assert yard.counts(1) == {"succeeded": 6}


def test_a_log_grows_as_it_is_read_and_its_task_is_cancelled(yard, dashboard, page):
    yard.submit("--shell", "--", "echo first; until [ -e go ]; do sleep 0.05; done; echo second; sleep 600")
    page.goto(dashboard.at("/jobs/1.1"))
    expect(page.get_by_role("log")).to_have_text("first")
    (yard.folder / "go").touch()
    expect(page.get_by_role("log")).to_have_text("first second")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")


def test_a_page_says_while_the_server_is_away_and_does_not_start_it(yard, dashboard, browser):
    yard.submit("--hold", "--name", "patient", "--", "true")
    with watched_page(browser) as (page, _):
        page.goto(dashboard.url)
        yard("server", "stop")
        expect(page.get_by_role("alert")).to_contain_text("The server is not running.")
        expect(page.locator("#jobs")).to_contain_text("patient")
        page.reload()
        assert yard.server_pid() is None
        assert dashboard.get("/logs/1.1", expect=503).headers["content-type"].startswith("text/plain")
        page.get_by_role("button", name="Start the server").click()
        expect(page.locator("#jobs")).to_contain_text("patient")
        dashboard.process.terminate()
        expect(page.get_by_role("alert")).to_contain_text("The dashboard does not answer.")


def test_pages_fit_a_phone_and_work_without_scripts(yard, dashboard, browser):
    line = f"echo {'wide' * 100} >&2; [ $JOBYARD_ITEM != 27 ]"
    yard("run", "--name", "n" * 90, "--array", "1-30", "--", "sh", "-c", line, expect=1)
    with watched_page(browser, java_script_enabled=False, viewport={"width": 360, "height": 700}) as (page, faults):
        for path in ("/", "/jobs?ended=1", "/hosts", "/jobs/1.27", "/jobs/1?state=failed", "/jobs/1"):
            page.goto(dashboard.at(path))
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#tasks .subject")).to_have_text(["26", "27", "28", "29", "30"])
        page.get_by_role("searchbox").fill("12")
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("#tasks .subject")).to_have_text(["12"])
        assert faults == []


def test_a_report_needs_nothing_but_itself(yard, page):
    (yard.folder / "go").touch()
    yard("run", "--name", MARKUP, "--array", "1-6", "--shell", "--", WORK, expect=1)
    yard("report", "last", "-o", "report.html")
    requests = []
    page.on("request", requests.append)
    page.goto((yard.folder / "report.html").as_uri())
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator("#why")).to_contain_text(f"no reference: {MARKUP}")
    expect(page.locator("#tasks tbody tr")).to_have_count(6)
    expect(page.locator("#progress rect.failed")).to_have_css("fill", "rgb(210, 74, 8)")
    assert (len(requests), page.locator("script, img, button, form, a[href]:not(.skip)").count()) == (1, 0)
