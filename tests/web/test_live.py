"""The live page, in Chromium."""

import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.web.looking import button, column, drawn, legend, panel
from tests.web.serving import serving
from tests.web.studies import crash, study
from tests.web.test_shared import api, simulation, start  # noqa: F401
from tunefork.engine.events import AttributesSet
from tunefork.web import feed
from tunefork.web.server.local import local_application

# The page polls ten times as often.
HURRY = "{ const wait = setTimeout; setTimeout = (act, ms) => wait(act, ms >= 1000 ? ms / 10 : ms); }"


@pytest.fixture
def address(tmp_path, page):
    page.add_init_script(HURRY)
    with serving(local_application(tmp_path / ".tunefork", None, "secret")) as server:
        yield f"{server}/secret/"
        page.goto("about:blank")


def fact(page, name):
    return page.locator(".facts div", has_text=name).locator("dd")


def test_a_real_run_is_awaited_steered_killed_and_restarted(laptop, address, page):
    page.goto(address)
    expect(page.get_by_text("No studies in")).to_be_visible()
    script = "seq -f 'line %g' 9000; echo loss=$1; until [ -e done ]; do sleep 0.1; done; [ $1 != 0.25 ]"
    laptop.write_wrapper(script, "${params.x}", budget={"trials": 2})
    phase, toast, states = page.locator(".phase"), page.locator(".toast"), page.locator("tr .badge")
    with laptop.start("run", "study.yaml") as run:
        try:
            page.get_by_role("link", name="study", exact=True).click()
            expect(states).to_have_text(["Running"])
            # The trial reports nothing more, and its times go on.
            for clock in (fact(page, "Elapsed"), fact(page, "GPU time"), column(page, "Time")):
                expect(clock).not_to_have_text(clock.inner_text())

            button(page, "Raise budget").click()
            page.get_by_role("dialog").get_by_label("Trials").fill("3")
            button(page, "Save budget").click()
            expect(panel(page, "Progress")).to_contain_text("0/3 trials")
            button(page, "Enqueue").click()
            page.get_by_label("x", exact=True).fill("7")
            button(page, "Enqueue trial").click()
            expect(page.get_by_role("alert")).to_contain_text("not among the parameter's values")
            page.get_by_label("x", exact=True).fill("0.25")
            page.keyboard.press("Enter")
            expect(toast).to_contain_text("number 1 in the queue")

            page.get_by_role("link", name="Trial 0", exact=True).last.click()
            expect(page.locator(".output")).to_contain_text("line 9000\nloss=")
            page.get_by_role("button", name="Show earlier").click()
            whole = "".join(f"line {number}\n" for number in range(1, 9001))
            expect(page.locator(".output")).to_have_text(re.compile(r"^line 1\s"))
            assert page.locator(".output").text_content().startswith(whole)
            with page.expect_download() as download:
                button(page, "Download").click()
            assert Path(download.value.path()).read_text().startswith(whole)
            button(page, "Stop").click()
            button(page, "Stop trial 0").click()
            expect(page.locator("dialog header .badge")).to_have_text("Pruned")
            page.go_back()
            expect(states.get_by_text("Running")).to_be_visible()
        finally:
            run.kill()
    expect(phase).to_have_text("Stopped")
    expect(states.get_by_text("Running")).to_have_count(0)
    button(page, "Suspend").click()
    button(page, "Resume").click()
    expect(button(page, "Suspend")).to_be_visible()

    (laptop.folder / "done").touch()
    laptop.write_wrapper(script, "${params.x}", budget={"trials": 1}, enqueue=[{"x": 0.25}])
    laptop.start("run", "study.yaml", "--restart").communicate()
    expect(states).to_have_text(["Failed"])
    page.get_by_role("link", name="Trial 0", exact=True).click()
    button(page, "Retry").click()
    expect(states).to_have_text(["Failed", "Pending"])


def test_an_update_disturbs_nothing(store, address, page, tmp_path):
    asha = study(trials=40, scheduler={"asha": {}})
    log, third = asha.log, len(asha.log) // 3
    store(log[:third])
    page.set_viewport_size({"width": 1300, "height": 700})
    page.goto(f"{address}?study=-/study")
    legend(panel(page, "Learning curves"), "Best")
    selected, footer = "getSelection().toString()", page.locator(".list footer p")

    # The last row would leave the page as better trials arrive.
    row = page.locator("tr.opens", has_text="Pruned").last
    link = page.get_by_role("link", name=f"Trial {row.get_attribute('data-id')}", exact=True)
    link.focus()
    row.locator("td.score").select_text()
    link.evaluate("link => link.focus()")
    text, count = page.evaluate(selected), footer.inner_text()
    assert text
    store(log[third : 2 * third])
    expect(footer).not_to_have_text(count)
    assert page.evaluate(selected) == text
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()

    page.evaluate("getSelection().removeAllRanges()")
    store(log[2 * third : -3])
    expect(footer).to_contain_text("of 40")
    expect(column(page, "Trial").first).to_have_text(str(asha.best.number))
    expect(link).to_be_focused()

    button(page, "Filter by x").click()
    page.get_by_label("At least").press_sequentially("0.12")
    store(log[-3:])
    expect(page.locator(".phase")).to_have_text("Succeeded")
    page.keyboard.type("5\n")
    expect(page.locator(".filter")).to_contain_text("x ≥ 0.125")

    shutil.rmtree(tmp_path / ".tunefork/study")
    expect(page.get_by_role("alert")).to_contain_text("no study named 'study'")
    expect(page.locator("table")).to_have_count(0)


def test_the_list_is_searched_sorted_and_compared_by_gpu_time(store, address, page):
    simulations = {name: study(trials=8, name=name, scheduler={name: {}}) for name in ("asha", "nop")}
    for name, each in simulations.items():
        store(each.log, name)
    store(study(crash, name="broken").log, "broken")
    page.goto(address)
    button(page, "GPU time").click()
    expect(column(page, "Study")).to_have_text(["nop", "asha", "broken"])
    page.get_by_role("searchbox").press_sequentially("o")
    page.get_by_role("button", name="Failed").click()
    expect(column(page, "Study")).to_have_text(["broken"])
    page.go_back()
    page.get_by_role("searchbox").fill("ash")
    expect(column(page, "Study")).to_have_text(["asha"])
    page.get_by_label("Select asha").check()
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Select nop").check()
    button(page, "Compare").click()

    page.reload()
    sheet = page.get_by_role("dialog", name="Compare 2 studies")
    bests = [f"{each.best.values['loss']:.5g}" for each in simulations.values()]
    expect(sheet.locator("td:nth-child(2)")).to_have_text(bests)
    drawn(sheet).press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text(f"ashaBest loss{bests[0]}")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("asha")


def test_each_user_signs_in_to_a_link_and_gets_what_their_role_allows(api, start, page):  # noqa: F811
    def sign_in(token):
        page.get_by_label("Kubernetes token").fill(token)
        button(page, "Sign in").click()

    leader = {"number": 1, "state": "Completed", "params": {"x": 0.5}, "values": {"loss": 0.75}, "step": 9}
    api.studies["vision", "resnet"]["status"]["leaderboard"] = [leader]
    api.expired.add("old")
    page.add_init_script(HURRY)
    page.goto(f"{start()}?study=vision/resnet&trial=1")
    sign_in("old")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in("bob")
    expect(page.locator(".user")).to_have_text("bob")
    expect(panel(page, "Leading trials").locator("td")).to_have_text(["1", "Completed", "0.75", "0.5"])
    expect(page.locator("main button")).to_have_count(0)

    button(page, "Sign out").click()
    sign_in("ada")
    expect(page.locator(".history li").last).to_contain_text("completed at epoch 9")
    button(page, "Close").click()
    expect(button(page, "Suspend")).to_be_visible()
    api.expired.add("ada")
    expect(page.locator("h1")).to_have_text("Sign in")
    expect(page.locator("table")).to_have_count(0)
    page.goto("about:blank")


def test_a_trial_shows_its_attributes_and_links_while_its_decisions_are_read(store, address, page, monkeypatch):
    log, url = study(trials=2).log, "https://mlflow.example/#/runs/1"
    attributes = {"mlflow.url": url, "wandb.url": "javascript:alert(1)", "layers": [1, "<b>"]}
    store([*log, replace(log[-1], events=[AttributesSet(1, attributes)])])
    monkeypatch.setattr(feed, "HISTORY_SECONDS", 0)
    page.goto(f"{address}?study=-/study&trial=1")
    sheet = page.get_by_role("dialog")
    expect(fact(sheet, "layers")).to_have_text('[1,"<b>"]')
    expect(sheet.get_by_role("link")).to_have_attribute("href", url)
    expect(panel(page, "Decisions")).to_contain_text("Reading")
    monkeypatch.setattr(feed, "HISTORY_SECONDS", 0.001)
    expect(page.locator(".history li").last).to_contain_text("completed at epoch 9")
