"""Programs that were written for a W&B sweep, run unchanged with the real wandb and no network."""

import json
import os

import pytest
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from tests.harness.cluster import REPOSITORY
from tunefork import Study
from tunefork.engine.assignment import example_assignment
from tunefork.importers.wandb.convert import import_sweep
from tunefork.spec.kubectl_yaml import to_yaml
from tunefork.spec.manifest import parse_manifest
from tunefork_sidecar import wire
from tunefork_trial.adapters.wandb_sweep import has_account

SWEEP = {"name": "study", "program": "train.py", "method": "grid", "metric": {"name": "val.loss", "goal": "minimize"}}
MACROS = ["args", "args_no_hyphens", "args_no_equals", "args_no_boolean_flags", "args_json"]


def convert(folder, **fields):
    (folder / "sweep.yaml").write_text(json.dumps(SWEEP | fields))
    return import_sweep(folder / "sweep.yaml").studies[0]


@pytest.fixture
def sweep(laptop):
    """Runs a sweep's program as a user with no account, on a machine with no network."""
    laptop.prefix = ["unshare", "--net", "--map-root-user"]
    laptop.env = {name: value for name, value in laptop.env.items() if not name.startswith("WANDB_")}
    laptop.env |= {"HOME": str(laptop.folder / "home"), "WANDB_ERROR_REPORTING": "false"}
    (laptop.folder / "home").mkdir()

    def run(script, spec=None, code=0, **fields):
        (laptop.folder / "train.py").write_text(script)
        study = convert(laptop.folder, **{"parameters": {"x": {"value": 1}}} | fields)
        study["spec"] |= spec or {}
        (laptop.folder / "study.yaml").write_text(to_yaml(study))
        laptop.run(code=code)
        return laptop.trials()

    return run


@pytest.mark.parametrize("macro", [*MACROS, "args_append_hydra", "args_override_hydra"])
def test_the_program_gets_the_words_that_the_real_agent_gives(tmp_path, macro):
    flat = {"on": True, "off": False, "none": None, "list": [64, "a"], "lr": 0.5, "text": "it's $(HOME) ${x}"}
    flat |= {"model": "big", "model.depth": 3, "db/engine": "x", "mapping": {"a": None}}
    parameters = {name: {"value": value} for name, value in flat.items()}
    parameters["opt"] = {"parameters": {"name": {"value": "sgd"}, "more": {"parameters": {"on": {"value": True}}}}}
    config = flat | {"opt": {"name": "sgd", "more": {"on": True}}}
    study = convert(tmp_path, parameters=parameters, command=["${env}", "${interpreter}", f"${{{macro}}}", 7])
    job = example_assignment("study", parse_manifest(study).spec)
    words = [wire.expand_variables(word, lambda name: "expanded") for word in job.argv]
    expected = create_sweep_command_args({"args": {name: {"value": value} for name, value in config.items()}})[macro]
    if macro == "args_json":
        words[1], expected = json.loads(words[1]), [json.loads(expected[0])]
    assert words == ["python", *expected, "7"]
    assert json.loads(wire.expand_variables(job.env["TUNEFORK_WANDB_CONFIG"], lambda name: "expanded")) == config


@pytest.mark.parametrize(
    ("server", "machine", "expected"),
    [(None, "api.wandb.ai", True), (None, "example.com", False), ("http://wandb.test:8080", "wandb.test:8080", True)],
)
def test_a_saved_login_counts_as_an_account_only_for_its_server(tmp_path, monkeypatch, server, machine, expected):
    monkeypatch.setattr(os, "environ", {"NETRC": str(tmp_path / "netrc"), "WANDB_CONFIG_DIR": str(tmp_path)})
    (tmp_path / "netrc").write_text(f"machine {machine}\n  login user\n  password {'k' * 40}\n")
    (tmp_path / "settings").write_text(f"[default]\nbase_url = {server}\n" if server else "")
    assert has_account() is expected


TRAINER = """
import json, sys, wandb
wandb.login()
with wandb.init(config={"x": 9, "epochs": 4, "opt": {"lr": 9}}, mode="online") as run:
    open(run.dir + "/model", "w").write(str(run.config.x))
    wandb.config.update({"x": 8})
    config = wandb.config
    assert json.load(open(sys.argv[1])) == {"x": config.x, "opt": {"lr": 1e-5}} and config.opt == {"lr": 1e-5}
    for epoch in range(1, config.epochs + 1):
        print("val.loss=-1")
        for batch in range(100):
            wandb.log({"batch": batch, "val": {"loss": 99}, "image": [1, 2], "text": "3"}, step=1000 * epoch)
        run.log({"val": {"loss": config.x + 1 / epoch}}, step=1000 * epoch)
    run.summary["test"] = 0.5
"""


def test_the_sweep_overrides_the_config_and_the_logged_metric_prunes(sweep, laptop):
    parameters = {"x": {"values": [1, 2]}, "opt": {"parameters": {"lr": {"value": 1e-5}}}}
    command = ["${env}", "${interpreter}", "${program}", "${args_json_file}"]
    first, second = sweep(
        TRAINER, parameters=parameters, command=command, early_terminate={"type": "hyperband", "min_iter": 2}
    )
    assert (first["state"], first["step"]) == ("Completed", 4)
    assert first["values"] == {"val.loss": 1.25, "batch": 99, "test": 0.5}
    assert (second["state"], second["step"], second["values"]["val.loss"]) == ("Pruned", 2, 2.5)
    # wandb leaves links there, and one of them leads nowhere.
    laptop.tunefork("best", "study", "--download", "best")
    assert (laptop.folder / "best/wandb/latest-run/files/model").read_text() == "1"
    assert [*laptop.folder.glob("wandb")] == []


BATCHES = """
import wandb
def train():
    run = wandb.init()
    run.summary["best"] = float("inf")
    for batch in range(1, 2346):
        wandb.log({"loss": abs(batch - 1234.5)})
    run.summary.best = run.config.x
wandb.agent(wandb.sweep({"method": "grid"}), function=train, count=5)
"""


@pytest.mark.extended
@pytest.mark.parametrize(
    ("mode", "metric", "score"), [(None, "loss", 1110.5), ("offline", "loss.min", 0.5), ("disabled", "best", 1)]
)
def test_a_score_is_the_runs_summary_however_often_it_logs(sweep, laptop, mode, metric, score):
    laptop.env |= {"WANDB_MODE": mode} if mode else {}
    (trial,) = sweep(BATCHES, {"preload": ["wandb"]}, metric={"name": metric})
    assert (trial["values"][metric], trial["step"]) == (score, 1 if metric == "best" else 2345)
    assert len(Study("study", dir=laptop.folder / ".tunefork").curves()) < 1200 * 3
    # A user who asks for offline runs means to upload them.
    assert len([*laptop.folder.glob("wandb/offline-run-*")]) == (mode == "offline")


@pytest.mark.extended
def test_a_metric_that_is_never_logged_is_told_from_those_that_are(sweep):
    script = "import wandb\nwandb.init()\nwandb.log({'val/loss': 1})"
    assert "did you mean 'val/loss'" in sweep(script, code=1)[0]["message"]


@pytest.mark.extended
def test_metrics_from_is_read_in_place_of_what_is_logged(sweep):
    script = "import wandb\nwandb.init()\nwandb.log({'val.loss': 9})\nprint(f'<{wandb.config.x}>')"
    assert sweep(script, {"metricsFrom": {"patterns": [r"<(\d)>"]}})[0]["values"] == {"val.loss": 1}


@pytest.mark.extended
def test_with_an_account_the_run_is_kept_even_if_the_server_is_down(sweep, laptop):
    laptop.env |= {"WANDB_API_KEY": "k" * 40, "WANDB_BASE_URL": "http://127.0.0.1:9"}
    script = "import wandb\nwandb.login()\nwandb.init(config={'x': 9})\nwandb.log({'val.loss': wandb.config.x})"
    assert sweep(script)[0]["values"] == {"val.loss": 1}
    assert "W&B cannot be reached" in laptop.tunefork("logs", "study", 0)
    assert len([*laptop.folder.glob("wandb/offline-run-*")]) == 1


LIGHTNING = """
import lightning, torch
from lightning.pytorch.loggers import WandbLogger
class Model(lightning.LightningModule):
    def __init__(self, x=9):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.ones(1))
    def training_step(self, batch):
        self.log("train", 1.0)
        return self.weight.sum()
    def validation_step(self, batch):
        self.log("val.loss", float(self.hparams.x + self.current_epoch), batch_size=1)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
logger = WandbLogger(config={"x": 9})
trainer = lightning.Trainer(max_epochs=4, logger=logger, log_every_n_steps=1, enable_checkpointing=False)
trainer.fit(Model(logger.experiment.config.x), [0, 0], [0])
"""
HUGGING_FACE = """
import sys, torch
from transformers import Trainer, TrainingArguments
class Model(torch.nn.Linear):
    def forward(self, labels):
        return {"loss": self.weight.sum() * 0 + float(sys.argv[1].removeprefix("--x=")) + trainer.state.global_step - 1}
data = [{"labels": torch.zeros(1)}]
arguments = TrainingArguments("out", num_train_epochs=4, eval_strategy="epoch", save_strategy="no", report_to="wandb")
trainer = Trainer(Model(1, 1), arguments, train_dataset=data, eval_dataset=data)
trainer.train()
"""


@pytest.mark.extended
@pytest.mark.parametrize(("script", "metric"), [(LIGHTNING, "val.loss"), (HUGGING_FACE, "eval/loss")], ids=["pl", "hf"])
def test_a_frameworks_logger_reports_and_is_pruned(sweep, laptop, script, metric):
    pruning = {"type": "hyperband", "min_iter": 2}
    trials = sweep(script, metric={"name": metric}, parameters={"x": {"values": [1, 2]}}, early_terminate=pruning)
    outcomes = [(trial["state"], trial["step"], trial["values"][metric]) for trial in trials]
    assert outcomes == [("Completed", 4, 4), ("Pruned", 2, 3)]
    assert [*laptop.folder.glob("wandb")] == []


@pytest.mark.extended
def test_the_example_runs(sweep):
    example = REPOSITORY / "examples/wandb"
    spec = import_sweep(example / "sweep.yaml").studies[0]["spec"] | {"budget": {"trials": 1}}
    (trial,) = sweep((example / "train.py").read_text(), spec)
    assert trial["step"] == 27
    assert trial["values"]["val/accuracy"] > 0.9
