import shutil
from pathlib import Path

import pytest

from tests.harness.laptop import Laptop


@pytest.fixture
def laptop(tmp_path):
    """A user's folder, which holds the trainers in programs/."""
    shutil.copytree(Path(__file__).with_name("programs"), tmp_path, dirs_exist_ok=True)
    laptop = Laptop(tmp_path)
    laptop.env |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}
    return laptop
