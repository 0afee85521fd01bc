import shutil
from pathlib import Path

import pytest

from tests.harness.laptop import Laptop
from tests.harness.mlflow_server import MlflowServer


@pytest.fixture
def laptop(tmp_path):
    """A user's folder, which holds the trainers in programs/. No tracker calls home or finds an account."""
    shutil.copytree(Path(__file__).with_name("programs"), tmp_path, dirs_exist_ok=True)
    laptop = Laptop(tmp_path)
    laptop.env = {name: value for name, value in laptop.env.items() if not name.startswith(("MLFLOW_", "WANDB_"))}
    laptop.env |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
    laptop.env |= {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": "", "DO_NOT_TRACK": "1"}
    return laptop


@pytest.fixture(scope="module")
def mlflow_server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as server:
        server.wait()
        yield server
