import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from tests.harness.browser import chromium
from tests.web.kept import keep
from tunefork.cli import app

expect.set_options(timeout=60_000)


# Playwright keeps an event loop running, which must be gone before other tests start their own.
@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab with a touch screen. An uncaught error, or anything that the page's own policy refuses, fails the test."""
    tab, errors = browser.new_page(viewport={"width": 1300, "height": 2400}, has_touch=True), []
    tab.set_default_timeout(60_000)
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield tab
    tab.close()
    assert not errors


@pytest.fixture
def tunefork(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args, code=0):
        result = CliRunner().invoke(app, args, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.fixture
def store(tmp_path):
    return lambda entries, name="study": keep(tmp_path / ".tunefork", name, entries)


@pytest.fixture
def show(store, tunefork, page, tmp_path):
    """Opens the report of a log, with no network."""

    def open_report(entries):
        store(entries)
        tunefork("report", "study")
        page.context.set_offline(True)
        page.goto((tmp_path / "study.html").as_uri())
        expect(page.locator("h1")).to_have_text("study")
        return page

    return open_report
