"""`attach` refuses what cannot work, before it so much as connects to the sidecar."""

import importlib
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def in_study(monkeypatch, tmp_path):
    monkeypatch.setenv("TUNEFORK_SOCKET", str(tmp_path / "socket"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hugging_face():
    import torch
    from transformers import Trainer, TrainingArguments

    from tunefork_trial import huggingface

    trainer = Trainer(torch.nn.Linear(1, 1), TrainingArguments(use_cpu=True))
    # transformers replaces its own module as it is imported.
    return SimpleNamespace(package=huggingface.transformers, attach=huggingface.attach, trainer=trainer)


@pytest.fixture
def lightning():
    from tunefork_trial.lightning import attach

    package = importlib.import_module("lightning.pytorch")
    return SimpleNamespace(package=package, attach=attach, trainer=package.Trainer(accelerator="cpu", logger=False))


@pytest.mark.parametrize(
    ("name", "version", "needed"),
    [("hugging_face", "4.9.2", "transformers 4.48"), ("lightning", "2.3.0rc1", "Lightning 2.4")],
)
def test_an_old_version_is_refused(request, monkeypatch, name, version, needed):
    framework = request.getfixturevalue(name)
    monkeypatch.setattr(framework.package, "__version__", version)
    with pytest.raises(RuntimeError, match=f"needs {needed} or later, but this is {version}"):
        framework.attach(framework.trainer)


def test_a_later_transformers_without_a_method_that_saving_needs_is_refused(hugging_face, monkeypatch):
    monkeypatch.delattr(type(hugging_face.trainer), "_save_rng_state")
    with pytest.raises(RuntimeError, match="whose Trainer has no _save_rng_state"):
        hugging_face.attach(hugging_face.trainer)


def test_a_later_lightning_without_a_flag_that_resuming_needs_is_refused(lightning):
    del lightning.trainer.fit_loop._restarting
    with pytest.raises(RuntimeError, match=r"whose Trainer has no fit_loop\._restarting"):
        lightning.attach(lightning.trainer)


def test_a_torch_that_transformers_would_not_resume_with_is_refused(hugging_face, monkeypatch):
    monkeypatch.setattr("tunefork_trial.huggingface.current_trial", lambda: SimpleNamespace(has_checkpoints=True))
    monkeypatch.setattr("transformers.utils.import_utils.is_torch_greater_or_equal", lambda version: False)
    with pytest.raises(RuntimeError, match=r"Upgrade torch to 2\.6"):
        hugging_face.attach(hugging_face.trainer)


def test_the_other_frameworks_trainer_is_refused(hugging_face, lightning):
    with pytest.raises(TypeError, match=r"takes a Trainer of lightning\.pytorch or pytorch_lightning"):
        lightning.attach(hugging_face.trainer)
