"""Writing the Studies that these tests run."""

import json
import shutil
from pathlib import Path

import yaml

from tests.digits import EXAMPLES
from tests.studies import manifest, template

TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def write_study(laptop, command, **spec):
    (laptop.folder / "study.yaml").write_text(json.dumps(manifest(template=template(*command), **spec)))


def copy_example(laptop, path, *args, **spec):
    """Makes an example the folder's study.yaml, with more arguments and other fields, and returns its name."""
    shutil.copytree(EXAMPLES / Path(path).parent, laptop.folder, dirs_exist_ok=True)
    study = yaml.safe_load((EXAMPLES / path).read_text())
    study["spec"] |= spec
    study["spec"]["template"]["spec"]["containers"][0].setdefault("args", []).extend(args)
    (laptop.folder / "study.yaml").write_text(json.dumps(study))
    return study["metadata"]["name"]
