"""Whatever a trainer's habits, the study has the result that it would have had with tidy ones."""

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from tests.engine.untidy import NUMBERINGS, Habits, Task, run

# A case takes too long to be shrunk.
PHASES = [Phase.generate]
PRUNING = [{"nop": {}}, {"asha": {}}, {"hyperband": {}}, {"median": {}}, {"patient": {"scheduler": {"asha": {}}}}]
PAUSING = [{"asha": {"promote": True}}]
ADAPTIVE = [{"freezeThaw": {}}, {"pbt": {"interval": 2}}, {"pbt": {"interval": 3, "synchronous": True}}]


def tasks(noise):
    scores, seeds = st.sampled_from(["last", "best"]), st.sampled_from([1, 1, 2])
    return st.builds(Task, scores, seeds, st.booleans(), st.just(noise), st.booleans())


def habits(numberings, constraints):
    return st.builds(
        Habits,
        numbering=st.sampled_from(numberings),
        reports_a_step=st.integers(1, 3),
        splits=st.booleans(),
        constraint=st.sampled_from(["with the objective", "after the objective", "once, first", *constraints]),
        recap=st.booleans(),
        exit_code=st.sampled_from([0, 0, 139]),
    )


def schedulers(task, others):
    return st.sampled_from(PRUNING if task.prints or task.seeds > 1 else PRUNING + others * 2)


def record(trial):
    """The score, and the weights and other metric that go with it."""
    seeds = [(each.values["val_loss"], each.checkpoint) for each in trial.seeds]
    return trial.params, trial.values["val_loss"], trial.values["f1"], trial.checkpoint, seeds


@settings(max_examples=150, phases=PHASES)
@given(tasks(noise=0), habits(list(NUMBERINGS), ["once, last"]), st.integers(1, 3), st.integers(0, 99), st.data())
def test_the_best_trial_and_its_weights_do_not_depend_on_habits(task, habits, parallelism, seed, data):
    # Nothing tells a crash at an unannounced end from a crash in training, or two reports of a fraction apart.
    assume(not (habits.exit_code and habits.numbering.startswith("ends")))
    assume(not (habits.reports_a_step > 1 and habits.numbering == "fractions"))
    study = {"scheduler": data.draw(schedulers(task, PAUSING)), "parallelism": parallelism, "seed": seed}

    trials, best = run(task, habits, **study)
    tidy_trials, tidy_best = run(task, Habits(), **study)

    assert record(trials[best]) == record(tidy_trials[tidy_best])
    winner = trials[best]
    for each in () if task.prints else winner.seeds or [winner]:
        assert task.metrics(each.checkpoint)["val_loss"] == each.values["val_loss"]


@settings(max_examples=80, phases=PHASES)
@given(tasks(noise=0.5), habits(["from one"], []), st.integers(0, 99), st.data())
def test_every_decision_is_the_same_however_a_step_is_reported(task, habits, seed, data):
    study = {"scheduler": data.draw(schedulers(task, PAUSING + ADAPTIVE)), "seed": seed}

    trials, best = run(task, habits, **study)
    tidy_trials, tidy_best = run(task, Habits(), **study)

    def outcomes(results):
        return [(each.params, each.state, each.step, each.parent, each.values["val_loss"]) for each in results]

    assert outcomes(trials) == outcomes(tidy_trials)
    assert record(trials[best]) == record(tidy_trials[tidy_best])
