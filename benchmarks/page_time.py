"""How long a report takes to write, to open and to answer, in headless Chromium. Prints a Markdown table.

Run it as `python -m benchmarks.page_time`, since it uses the tests' browser.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from playwright.sync_api import Page

from tests.harness.browser import chromium
from tests.web.kept import keep
from tests.web.studies import study, train

REPEATS = 5
CASES = [(100, "asha"), (10_000, "asha"), (10_000, "nop")]
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def seconds(action: Callable[[int], object]) -> float:
    times = []
    for repeat in range(REPEATS):
        began = perf_counter()
        action(repeat)
        times.append(perf_counter() - began)
    return median(times)


def in_browser(page: Page, report: Path) -> list[float]:
    def load(repeat: int) -> None:
        page.goto(report.as_uri())
        page.wait_for_selector("h1")

    def point(repeat: int) -> None:
        page.mouse.move(300 + 50 * repeat, charts[-1]["y"] + 20)

    def sort(repeat: int) -> None:
        page.evaluate("document.querySelectorAll('th button')[5].click()")

    def brush(repeat: int) -> None:
        x, y = charts[2]["x"] + 64, charts[2]["y"] + 200 + repeat
        page.mouse.move(x, y - 190)
        page.mouse.down()
        page.mouse.move(x, y)
        page.mouse.up()

    load(0)
    charts = [chart.bounding_box() for chart in page.locator(".chart:visible").all()]
    return [seconds(lambda at, act=act: (act(at), page.evaluate(PAINTED))) for act in (load, point, sort, brush)]


def main() -> None:
    print("| Trials | Reports | File | Write | Open | Point | Sort | Filter |\n" + "|---" * 8 + "|")
    for trials, scheduler in CASES:
        simulation = study(train, trials, scheduler={scheduler: {}}, parallelism=32)
        with TemporaryDirectory() as folder, chromium() as browser:
            keep(Path(folder, ".tunefork"), "study", simulation.log)
            command, report = [sys.executable, "-m", "tunefork.cli", "report", "study"], Path(folder, "study.html")
            write = seconds(lambda _: subprocess.run(command, cwd=folder, check=True, capture_output=True))  # noqa: B023
            times = [write, *in_browser(browser.new_page(viewport={"width": 1360, "height": 2400}), report)]
            size = f"{report.stat().st_size / 1e6:.1f} MB"
        cells = [f"{trials:,}", f"{len(simulation.reports):,}", size, *(f"{each:.2f} s" for each in times)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
