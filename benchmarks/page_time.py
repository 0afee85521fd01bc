"""How long the page takes to show a large study and a long list, and how large its updates are. Prints Markdown.

Run it as `python -m benchmarks.page_time`, since it uses the tests' browser. The studies are simulated.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from playwright.sync_api import Browser, Page

from tests.harness.browser import chromium
from tests.web.kept import keep
from tests.web.looking import button, drag, panel, spot
from tests.web.serving import Tab
from tests.web.studies import study, train
from tunefork.storage.sqlite_log import SqliteLog

TUNEFORK = [sys.executable, "-m", "tunefork.cli"]
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ROW, SCORES, CURVES = ".list tbody tr", "canvas[width]", "section:has([aria-label=Metric]) canvas[width]"
# How many log entries one update brings, which is about what 32 workers add in 2 s if each step takes a second.
UPDATE_ENTRIES = 64


@contextmanager
def server(folder: Path) -> Iterator[str]:
    with subprocess.Popen([*TUNEFORK, "ui", "--dir", folder, "-o", "json"], stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


@contextmanager
def new_tab(browser: Browser) -> Iterator[Page]:
    with closing(browser.new_page(viewport={"width": 1360, "height": 900})) as page:
        page.set_default_timeout(200_000)
        yield page


def seconds(page: Page, action: Callable[[], object], *awaited: str) -> float:
    """Up to the first painted frame that has all that is awaited."""
    began = perf_counter()
    action()
    for selector in awaited:
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    page.evaluate(PAINTED)
    return perf_counter() - began


def study_times(browser: Browser, url: str) -> list[float]:
    with new_tab(browser) as page:
        first = seconds(page, lambda: page.goto(url), ROW, SCORES)
        curves = first + seconds(page, lambda: None, CURVES)
        panel(page, "Timeline").locator(SCORES).wait_for()
        button(page, "x").scroll_into_view_if_needed()
        sort = seconds(page, lambda: button(page, "x").dispatch_event("click"))
        (axis := page.locator(".grip").nth(1)).scroll_into_view_if_needed()
        ends = spot(axis, 0.5, 0.2), spot(axis, 0.5, 0.6)
        filtering = seconds(page, lambda: drag(page, *ends), ".filter")
        link = page.locator(f"{ROW} a").first
        return [first, curves, sort, filtering, seconds(page, lambda: link.dispatch_event("click"), ".history")]


def wire_bytes(tab: Tab, path: str) -> int:
    return int(tab.send("GET", f"api/{path}").headers["Content-Length"])


def print_row(name: str, runs: list[list[float]]) -> None:
    print(f"| {name} | {' | '.join(f'{median(each):.2f} s' for each in zip(*runs, strict=True))} |", flush=True)


def large_study(browser: Browser, folder: Path, trials: int, repeats: int) -> None:
    log = study(train, trials, scheduler={"asha": {}}, parallelism=32).log
    shown = len(log) - 4 * UPDATE_ENTRIES
    keep(folder, "study", log[:shown])
    with closing(SqliteLog(folder / "study/log.sqlite")) as stored:
        stored.keep_snapshot(stored.load(), at_rest=True)

    print(f"| {trials:,} trials | First view | Curves | Sort | Filter | Open a trial |\n" + "|---" * 6 + "|")
    cold, warm = [], []
    for _ in range(repeats):
        with server(folder) as address:
            cold.append(study_times(browser, f"{address}?study=-/study"))
            warm.append(study_times(browser, f"{address}?study=-/study"))
    print_row("`ui`, first reader", cold)
    print_row("`ui`, later readers", warm)
    report, began = folder / "study.html", perf_counter()
    subprocess.run([*TUNEFORK, "report", "study", "--dir", folder, "-f", report], check=True, capture_output=True)
    written = perf_counter() - began
    print_row("`report`", [study_times(browser, report.as_uri()) for _ in range(repeats)])
    print(f"\nThe report has {report.stat().st_size / 1e6:.1f} MB, and took {written:.1f} s to write.")

    with server(folder) as address:
        tab, path = Tab(address), "studies/-/study"
        update = f"{path}?since={tab.get(path)['data']['cursor']}"
        whole, idle = wire_bytes(tab, path), wire_bytes(tab, update)
        keep(folder, "study", log[shown : shown + UPDATE_ENTRIES])
        print(f"Bytes sent: {whole:,} at first, {idle:,} if nothing changed, and", end=" ")
        print(f"{wire_bytes(tab, update):,} after {UPDATE_ENTRIES} new log entries.\n")


def long_list(browser: Browser, folder: Path, studies: int, repeats: int) -> None:
    log = study(trials=10).log
    keep(folder, "study-0", log)
    for number in range(1, studies):
        shutil.copytree(folder / "study-0", folder / f"study-{number}")

    def list_times(address: str) -> list[float]:
        with new_tab(browser) as page:
            first = seconds(page, lambda: page.goto(address), ROW)
            sort = seconds(page, lambda: button(page, "Study").dispatch_event("click"))
            return [first, sort, seconds(page, lambda: page.get_by_role("searchbox").fill("study-1"))]

    print(f"| {studies:,} studies | First view | Sort | Search |\n" + "|---" * 4 + "|")
    cold = []
    for _ in range(repeats):
        with server(folder) as address:
            cold.append(list_times(address))
    print_row("`ui`, first reader", cold)
    with server(folder) as address:
        tab, began = Tab(address), perf_counter()
        while any(row["phase"] == "Loading" for row in tab.get("studies")["studies"]):
            pass
        read = perf_counter() - began
        print_row("`ui`, later readers", [list_times(address) for _ in range(repeats)])
        update = f"studies?since={tab.get('studies')['cursor']}"
        keep(folder, "another", log)
        print(f"\nThe server takes {read:.1f} s to read every study in the folder for the first time.")
        print(f"Bytes sent: {wire_bytes(tab, 'studies'):,} at first, and {wire_bytes(tab, update):,} for a new study.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    parser.add_argument("--studies", type=int, default=2_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, chromium() as browser:
        large_study(browser, Path(folder, "large"), options.trials, options.repeats)
        long_list(browser, Path(folder, "many"), options.studies, options.repeats)


if __name__ == "__main__":
    main()
