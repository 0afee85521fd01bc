"""The report, in Chromium."""

import re
from html import escape
from itertools import count, pairwise
from statistics import stdev

import pytest
from playwright.sync_api import expect

from tests.web.looking import button, column, drag, drawn, legend, panel, shown_range, spot, swipe, titles
from tests.web.studies import SAVING, SPACE, TWO_OBJECTIVES, crash, study, train
from tunefork.engine.events import Entry

ALWAYS = ["Best trial", "Progress"]
SEARCH = ["Best so far", "Learning curves", "Parallel coordinates"]
LAST = ["Trials", "Where the time went", "Timeline"]


def test_a_pruning_study_shows_its_best_trial_and_its_decisions_and_loads_nothing(show, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    simulation = study(trials=60, scheduler={"asha": {}})
    show(simulation.log)
    expect(titles(page)).to_have_text([*ALWAYS, *SEARCH, "Parameter importance", *LAST])
    expect(panel(page, "Best trial")).to_contain_text(f"Trial {simulation.best.number}, completed at epoch 9")
    assert float(page.locator(".figure strong").inner_text()) == pytest.approx(simulation.best.values["loss"], 1e-4)
    legend(panel(page, "Learning curves"), "Best", "Completed", "Pruned")
    assert page.locator(".importance span").first.inner_text() == "x"
    assert requested == [page.url]

    expect(column(page, "Trial").first).to_have_text(str(simulation.best.number))
    button(page, "momentum").dblclick()
    with_momentum = [trial for trial in simulation.trials if "momentum" in trial.params]
    highest_first = sorted(with_momentum, key=lambda trial: -trial.params["momentum"])
    expect(column(page, "Trial")).to_have_text([str(trial.number) for trial in highest_first[:15]])

    pruned = next(trial for trial in simulation.trials if trial.state == "Pruned")
    page.get_by_role("searchbox").fill(str(pruned.number))
    link = panel(page, "Trials").get_by_role("link")
    link.press("Enter")
    expect(page.locator(".history li").last).to_contain_text(f"pruned at epoch {pruned.step}")
    expect(page.get_by_role("dialog")).to_contain_text(repr(pruned.params["x"]))
    page.keyboard.press("Escape")
    expect(link).to_be_focused()


def test_a_filters_label_gives_its_true_bounds_by_mouse_touch_and_keyboard(show):
    space = [*SPACE[:2], {"name": "lr", "float": {"low": 1e-5, "high": 1, "log": True}}]
    simulation = study(trials=60, parameters=[*space, {"name": "layers", "int": {"low": 1, "high": 6}}])
    page = show(simulation.log)
    chip = page.locator(".filter")

    def axis(index, start, end):
        return spot(page.locator(".grip").nth(index), 0.5, start), spot(page.locator(".grip").nth(index), 0.5, end)

    def check(name, passes):
        wanted = sum(passes(trial.params[name]) for trial in simulation.trials)
        assert 1 < wanted < 60
        expect(page.locator(".dock .count")).to_have_text(f"{wanted} trials")
        chip.click()
        expect(chip).to_have_count(0)

    drag(page, *axis(3, 0.3, 0.7))
    low, high = map(float, re.match(r"(\S+) ≤ lr ≤ (\S+)", chip.inner_text()).groups())
    assert (low, high) == pytest.approx((10**-3.93, 10**-1.57), rel=0.1)
    check("lr", lambda lr: low <= lr <= high)

    swipe(page, *axis(4, 0.3, 0.8))
    expect(chip).to_contain_text("2 ≤ layers ≤ 4")
    check("layers", lambda layers: 2 <= layers <= 4)

    drag(page, *axis(2, 0.4, 0))
    expect(chip).to_contain_text("optimizer: sgd ")
    check("optimizer", lambda name: name == "sgd")

    # A bound is included, to its last digit.
    exact = sorted(trial.params["x"] for trial in simulation.trials)[20]
    button(page, "Filter by x").press("Enter")
    page.get_by_label("At most").fill(repr(exact))
    page.keyboard.press("Enter")
    expect(chip).to_contain_text(f"x ≤ {exact!r}")
    check("x", lambda x: x <= exact)


def test_the_address_holds_the_whole_view(show):
    simulation = study()
    page = show(simulation.log)
    curves, first = panel(page, "Learning curves"), page.url
    one, other, *_ = (trial.number for trial in simulation.trials if trial.state == "Completed")
    drawn(curves)
    curves.get_by_label("Metric").select_option("speed")
    expect(curves.locator("canvas")).to_have_attribute("aria-label", re.compile("speed is shown"))
    curves.get_by_label("Against").select_option("time")
    curves.get_by_label("Smoothing").fill("0.6")
    button(curves, "Log").click()
    whole = shown_range(curves)
    drag(page, spot(drawn(curves), 0.3, 0.2), spot(drawn(curves), 0.7, 0.5))
    expect(button(page, "Reset zoom")).to_be_visible()
    zoomed = shown_range(curves)
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    button(page, "Completed").click()
    button(page, "Trial").click()
    for number in (one, other):
        page.get_by_label(f"Select trial {number}", exact=True).check()
    button(page, "Compare").click()

    page.reload()
    sheet = page.get_by_role("dialog", name="Compare 2 trials")
    legend(sheet, f"Trial {one}", f"Trial {other}")
    first_params, other_params = simulation.trials[one].params, simulation.trials[other].params
    differing = {name for name in {*first_params, *other_params} if first_params.get(name) != other_params.get(name)}
    assert set(panel(page, "Parameters that differ").locator("td:first-child").all_text_contents()) == differing
    page.go_back()
    expect(sheet).to_have_count(0)
    assert shown_range(curves) == zoomed
    assert [curves.get_by_label(name).input_value() for name in ("Metric", "Against", "Smoothing")] == [
        "speed",
        "time",
        "0.6",
    ]
    expect(button(curves, "Log")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".filter")).to_contain_text("Completed")
    expect(page.get_by_label(f"Select trial {one}", exact=True)).to_be_checked()
    expect(column(page, "Trial").first).to_have_text(str(one))

    page.goto(f"{first}?trial=-1&param.x=a..b&param.optimizer=7&zoom.best=1,0,x&sort=no&page=-3&select=99&smooth=9")
    expect(page.get_by_role("dialog")).to_contain_text("no such trial")
    expect(column(page, "Rank").first).to_have_text("1")


def test_a_few_poor_trials_do_not_flatten_the_chart_and_can_be_reached_without_a_mouse(show):
    def accuracy(params):
        top = 0.1 if params["x"] > 0.8 else 0.98 - 0.02 * params["x"]
        return [(10.0, {"accuracy": top - 0.01 / step}) for step in range(1, 10)]

    simulation = study(accuracy, trials=20, objectives=[{"metric": "accuracy", "direction": "maximize"}])
    assert 1 < sum(trial.values["accuracy"] < 0.5 for trial in simulation.trials) < 8
    page = show(simulation.log)
    scores, curves = panel(page, "Best so far"), panel(page, "Learning curves")
    for chart in (scores, curves):
        drawn(chart)
        assert 0.94 < shown_range(chart)[0] < 0.97 < simulation.best.values["accuracy"] < shown_range(chart)[1] < 0.99
    legend(scores, "Off the scale")

    drawn(scores).press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text(f"Trial {simulation.best.number}Completed")
    best = spot(scores.locator("circle").first, 0.5, 0.5)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    second = sorted(simulation.trials, key=lambda trial: trial.values["accuracy"])[-2]
    expect(page.get_by_role("dialog", name=f"Trial {second.number}", exact=True)).to_be_visible()
    page.keyboard.press("Escape")
    expect(drawn(scores)).to_be_focused()
    page.touchscreen.tap(*best)
    expect(page.get_by_role("dialog", name=f"Trial {simulation.best.number}", exact=True)).to_be_visible()
    button(page, "Close").tap()

    button(scores, "Show outliers").tap()
    expect(scores.locator(".legend")).not_to_contain_text("Off the scale")
    assert max(shown_range(scores)[0], shown_range(curves)[0]) < 0.1


def test_thirty_long_names_neither_overlap_nor_are_cut_off_on_a_phone(show, page):
    names = [f"model.encoder.attention_dropout_probability_{index}" for index in range(29)] + ["w" * 60]
    parameters = [{"name": name, "float": {"low": 0, "high": 1}} for name in names]
    page.set_viewport_size({"width": 390, "height": 800})
    show(study(lambda params: [(1.0, {"loss": params[names[0]]})], 4, parameters=parameters, resource=None).log)
    measure = """nodes => nodes.map((node) => {
        const text = new Range();
        text.selectNodeContents(node);
        const [inner, outer] = [text.getBoundingClientRect(), node.getBoundingClientRect()];
        const fits = inner.right <= outer.right + 1 && inner.bottom <= outer.bottom + 1;
        return [node.textContent, inner.left, inner.right, fits];
    })"""
    for selector in (".axis-names button", ".list th button"):
        boxes = [box for box in page.locator(selector).evaluate_all(measure) if box[0] in names]
        assert [(text, fits) for text, _, _, fits in boxes] == [(name, True) for name in names]
        assert all(one[2] < later[1] for one, later in pairwise(boxes))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("link", name="Show all").tap()
    boxes = panel(page, "Parameters").locator("dt").evaluate_all(measure)
    assert [(text, fits and right <= 390) for text, _, right, fits in boxes] == [(name, True) for name in names]


def test_forks_bring_the_tree_and_the_schedule_that_won(show):
    simulation = study(
        trials=12, scheduler={"pbt": {"interval": 3, "synchronous": True, "population": 4}}, parallelism=2, **SAVING
    )
    page = show(simulation.log)
    legend(panel(page, "Fork tree"), "The best weights")
    legend(panel(page, "Learning curves"), "Forked", "Paused")
    expect(panel(page, "Where the time went").locator(".legend")).to_contain_text("training")
    stages = panel(page, "Winning schedule").get_by_role("link")
    assert stages.all_text_contents()[-2:] == [str(simulation.best.parent), str(simulation.best.number)]
    stages.last.click()
    expect(page.locator(".history li").first).to_contain_text(f"forked from trial {simulation.best.parent}")


def test_two_objectives_bring_the_front_and_seeds_show_their_spread(show):
    offsets = count()

    def seeded(params):
        offset = next(offsets) % 3 / 100
        return [(seconds, values | {"loss": values["loss"] + offset}) for seconds, values in train(params)]

    simulation = study(seeded, objectives=TWO_OBJECTIVES, seeds=3, trials=15)
    page = show(simulation.log)
    front = [str(trial.number) for trial in simulation.front]
    assert titles(page).all_text_contents()[:3] == [
        f"{len(front)} trials on the Pareto front",
        "Progress",
        "Pareto front",
    ]
    assert column(page, "Trial").all_text_contents()[: len(front)] == front
    button(page.get_by_role("group", name="Objective"), "speed").click()
    expect(panel(page, "Learning curves").locator("canvas")).to_have_attribute("aria-label", re.compile("speed is"))

    fastest = max(simulation.front, key=lambda trial: trial.values["speed"])
    page.locator(".figure", has_text="highest speed").get_by_role("link").click()
    legend(page.get_by_role("dialog"), "Each seed", "Range of the seeds")
    cells = panel(page, "Seeds").locator("td:nth-child(2)")
    expect(cells).to_have_count(5)
    losses = [each.values["loss"] for each in fastest.seeds]
    assert list(map(float, cells.all_text_contents())) == pytest.approx([*losses, stdev(losses), 0.02], 1e-2)
    expect(page.locator("dialog .facts div", has_text="norm")).to_contain_text("NaN")


def test_a_study_that_has_only_opened_has_no_charts(show):
    first = study(trials=1).log[0]
    expect(titles(show([Entry(first.version, first.at, first.events[:1])]))).to_have_text(ALWAYS)


def test_in_a_sandboxed_frame_a_trial_is_found_by_pointing_at_its_bar(store, tunefork, page, tmp_path):
    store(study(lambda params: [(5.0, {"loss": 0.0})], trials=1, resource=None).log)
    tunefork("report", "study")
    report = escape((tmp_path / "study.html").read_text())
    page.set_content(f'<iframe sandbox="allow-scripts" width=1200 height=1200 srcdoc="{report}"></iframe>')
    frame = page.frame_locator("iframe")
    expect(titles(frame)).to_have_text([*ALWAYS, *LAST])
    chart = drawn(panel(frame, "Timeline"))
    chart.hover(position={"x": 400, "y": 24})
    expect(frame.locator(".tip")).to_contain_text("Trial 0")
    chart.click(position={"x": 400, "y": 24})
    expect(frame.locator("dialog h2")).to_have_text("Trial 0")


def test_a_failed_study_says_why_and_fits_a_phone(show, page):
    page.set_viewport_size({"width": 360, "height": 700})
    show(study(crash).log)
    expect(titles(page)).to_have_text([*ALWAYS, "Trials"])
    expect(page.locator(".notice")).to_contain_text("no torch here")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_what_users_wrote_stays_text(show):
    markup = '</script><img src=x onerror="document.title=1"><!-- $data'

    def train(params):
        yield 1.0, {markup: params["x"], "__proto__": 1e308}
        if params["__proto__"] == markup:
            raise RuntimeError(markup)

    parameters = [
        {"name": "x", "float": {"low": -1e299, "high": 1e299}},
        {"name": "__proto__", "choice": [markup, None, [1, {"a": 2}]]},
        {"name": "constructor", "int": {"low": 3, "high": 3}, "when": {"__proto__": [None]}},
    ]
    objectives = [{"metric": markup, "direction": "maximize"}]
    page = show(study(train, trials=9, parameters=parameters, objectives=objectives).log)
    assert set(column(page, "__proto__").all_text_contents()) == {markup, "null", '[1,{"a":2}]'}
    assert set(column(page, "constructor").all_text_contents()) == {"3", "\N{EN DASH}"}
    drawn(panel(page, "Best so far")).press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text(markup)
    page.locator("tr.opens").get_by_text("Failed").first.click()
    expect(page.locator("dialog pre")).to_have_text(f"RuntimeError: {markup}")
    assert page.locator("img").count() == 0
    assert page.title() == "study · Tunefork"


def test_a_large_study_draws_a_sample_and_says_so(show):
    page = show(study(trials=350, scheduler={"asha": {}}).log)
    expect(panel(page, "Learning curves")).to_contain_text("Drawn: 300 of 350 trials")
    button(page, "Next").click()
    expect(column(page, "Rank")).to_have_text([str(rank) for rank in range(16, 31)])
