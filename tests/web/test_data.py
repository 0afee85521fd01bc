"""The page's data, as `report -o json` and the updates give it, and where `report` writes."""

import json
from itertools import count, pairwise

import pytest
from msgspec.json import encode
from msgspec.structs import replace

from tests.web.studies import SAVING, study
from tunefork.client.local import LocalStudy
from tunefork.engine.events import RunEnded
from tunefork.web import data as page_data
from tunefork.web.feed import StudyFeed


@pytest.fixture
def data_of(store, tunefork):
    def read(simulation):
        store(simulation.log)
        return json.loads(tunefork("report", "study", "-o", "json"))

    return read


def test_best_so_far_ends_at_the_best_trial_though_pruned_ones_scored_better(data_of):
    def overfitting(params):
        return [(10.0, {"loss": abs(params["x"] - 0.5) + step}) for step in range(1, 10)]

    simulation = study(overfitting, scheduler={"asha": {}})
    data = data_of(simulation)
    records = [data["trials"][number] for number in data["records"][0]]
    assert min(trial.values["loss"] for trial in simulation.trials) < simulation.best.values["loss"]
    assert records[-1]["number"] == simulation.best.number
    assert len(records) > 1
    for one, later in pairwise(records):
        assert one["gpuSecondsAtEnd"] < later["gpuSecondsAtEnd"]
        assert one["values"]["loss"] > later["values"]["loss"]


def test_gpu_time_counts_every_worker(data_of):
    data = data_of(study(lambda params: [(10.0, {"loss": params["x"]})] * 9, trials=6))
    assert [trial["gpuSecondsAtEnd"] for trial in data["trials"]] == [360] * 4 + [540] * 2
    assert data["clock"]["gpuSeconds"] == 540


def test_a_paused_trial_leaves_its_lane_and_comes_back_as_another_bar(data_of):
    data = data_of(study(trials=12, scheduler={"pbt": {"interval": 3, "synchronous": True, "population": 8}}, **SAVING))
    runs = data["runs"].values()
    lanes = [[run for run in runs if run["lane"] == lane] for lane in range(4)]
    assert sum(map(len, lanes)) == len(data["runs"])
    assert all(one["ended"] <= later["launched"] for lane in lanes for one, later in pairwise(lane))
    resumed = [trial for trial in data["trials"] if trial.get("pauses") and trial["state"] == "Completed"]
    assert resumed
    for trial in resumed:
        outcomes = [run["outcome"] for run in runs if run["trial"] == trial["number"]]
        assert outcomes == ["Paused"] * (len(outcomes) - 1) + ["Completed"]
    assert len(data["runs"]) > len(data["trials"])


def test_a_trainers_own_clock_does_not_add_a_worker(store, tunefork):
    def late(event):
        return replace(event, seconds=event.seconds + 1) if isinstance(event, RunEnded) else event

    store([replace(entry, events=list(map(late, entry.events))) for entry in study(trials=12).log])
    assert {run["lane"] for run in json.loads(tunefork("report", "study", "-o", "json"))["runs"].values()} == {
        0,
        1,
        2,
        3,
    }


def test_a_long_curve_is_thinned_but_keeps_the_step_that_scored(data_of):
    def dipping(params):
        return [(1.0, {"loss": 0.0 if step == 502 else 1.0}) for step in range(1, 1001)]

    objectives = [{"metric": "loss", "direction": "minimize", "score": "best"}]
    [curves] = data_of(study(dipping, trials=1, resource={"max": 1000}, objectives=objectives))["curves"]
    line = curves["trials"]["0"]["line"]
    assert len(line) <= page_data.MOST_POINTS
    assert [line[0], line[-1]] == [[1, 1, 1], [1000, 1000, 1]]
    assert [502, 502, 0] in line


def test_a_report_that_is_short_of_room_keeps_other_metrics_for_the_best_trials(data_of, monkeypatch):
    monkeypatch.setattr(page_data, "ALL_POINTS", 50)
    data = data_of(study(trials=12))
    lines = {each["metric"]: each["trials"] for each in data["curves"]}
    assert list(lines) == ["loss", "norm", "speed"]
    assert (len(lines["loss"]), len(lines["speed"])) == (12, 3)
    assert str(data["front"][0]) in lines["speed"]


@pytest.mark.parametrize("spec", [{"scheduler": {"pbt": {"interval": 3}}, **SAVING}, {"seeds": 2}])
def test_updates_add_up_to_the_whole_and_hold_only_what_changed(store, tmp_path, spec):
    log, feed, source = study(trials=14, **spec).log, StudyFeed(), LocalStudy(tmp_path / ".tunefork", "study")
    shown, trials, runs, sizes = {"cursor": "another.7"}, {}, {}, []
    for start in range(0, len(log), 7):
        store(log[start : start + 7])
        update = feed.catch_up(source).study(shown["cursor"])
        runs |= feed.analysis(shown["cursor"])["runs"]
        assert update["isWhole"] == (start == 0)
        shown, trials = shown | update, trials | {row["number"]: row for row in update["trials"]}
        sizes.append(len(update["trials"]))
    afresh = StudyFeed().catch_up(source)
    assert shown | {"trials": list(trials.values()), "isWhole": True} == afresh.study()
    assert runs == afresh.analysis()["runs"]
    assert max(sizes) < 10
    assert len(encode(feed.study(shown["cursor"]))) < 400
    assert sorted(trials, key=lambda number: trials[number].get("rankKey", (9,)))[0] == shown["front"][0]


def test_a_seeds_line_is_its_own_and_the_trials_is_their_mean(store, tmp_path):
    offsets = count()

    def seeded(params):
        offset = next(offsets)
        return [(2.0, {"loss": 1 / step, "other": offset + step}) for step in range(1, 10)]

    store(study(seeded, trials=1, seeds=3).log)
    source = LocalStudy(tmp_path / ".tunefork", "study")
    lines = StudyFeed().catch_up(source).part(source, "curves", {"metric": "other", "trials": "0"})["curves"][0]
    assert sorted(seed[-1] for seed in lines.seeds) == [(9, 18, 9), (9, 18, 10), (9, 18, 11)]
    assert lines.line[-1] == (9, 18, 10)


def test_output_that_does_not_fit_says_where_to_find_it(data_of, monkeypatch):
    def noisy(params):
        raise RuntimeError("x" * 1000)

    monkeypatch.setattr(page_data, "ALL_TAILS", 2000)
    details = data_of(study(noisy, parallelism=1))["trials"]
    assert ["output" in each for each in details] == [False, False, False, True, True]
    assert details[0]["omitted"].endswith("tunefork logs study 0")


def test_the_file_is_named_by_either_option_and_mistakes_are_explained(store, tunefork, tmp_path):
    store(study(trials=2).log)
    for options in [[], ["--file", "a"], ["-o", "b.html"]]:
        tunefork("report", "study", *options)
    assert len({(tmp_path / name).read_bytes() for name in ("study.html", "a", "b.html")}) == 1
    assert "ends in .html" in tunefork("report", "study", "-o", "pdf", code=2)
    assert "cannot be used with -o json" in tunefork("report", "study", "-o", "json", "-f", "c.html", code=2)
    assert "cannot write missing/c.html" in tunefork("report", "study", "-f", "missing/c.html", code=1)
    assert "did you mean 'study'" in tunefork("report", "stody", "--dir", ".tunefork", code=1)
