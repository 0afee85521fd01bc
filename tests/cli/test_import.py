"""Trainers that were written for Katib, run unchanged."""

import json

from tests.importers.experiments import GENERATION, algorithm, experiment, job, objective


def import_and_run(laptop, script, given):
    (laptop.folder / "train.py").write_text(script)
    (laptop.folder / "katib.yaml").write_text(json.dumps(given))
    (laptop.folder / "study.yaml").write_text(laptop.tunefork("import", "katib", "katib.yaml"))
    laptop.run()
    return laptop.trials("old")


def test_a_trial_gets_its_words_from_a_shell_and_is_scored_by_its_best_report(laptop):
    script = "import sys\n_, rate, flag = sys.argv\nprint(f'val-acc={len(rate)}\\nloss=5\\nval-acc=0')"
    rates = {"name": "rate", "parameterType": "discrete", "feasibleSpace": {"list": ["1e-4", "0.100"]}}
    given = experiment(
        job("python train.py", "${trialParameters.rate} --flag"),
        [rates],
        algorithm=algorithm("grid"),
        objective=objective(additionalMetricNames=["loss"]),
    )
    values = [trial["values"] for trial in import_and_run(laptop, script, given)]
    assert values == [{"val-acc": 4, "loss": 5}, {"val-acc": 5, "loss": 5}]


def test_each_run_of_a_pbt_trainer_is_one_generation_from_the_right_checkpoint(laptop):
    folder = str(laptop.folder / "saved")
    search = algorithm("pbt", suggestion_trial_dir=folder, n_population=3, truncation_threshold=0.3)
    given = experiment(job("python train.py", folder, "${trialParameters.lr}"), algorithm=search, maxTrialCount=9)
    given["spec"]["objective"] = objective(additionalMetricNames=["age"])
    trials = import_and_run(laptop, GENERATION, given)
    child = trials[3]
    inherited, own = trials[child["parent"]]["params"]["lr"], child["params"]["lr"]
    assert inherited != own
    assert child["values"] == {"val-acc": inherited + own + own, "age": 3}
