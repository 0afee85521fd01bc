"""Which files of a folder are sent, and how they arrive."""

import io
import os
import random
import subprocess

import pytest
from typer.testing import CliRunner

from tests.harness.laptop import Laptop
from tunefork.cli import app
from tunefork.client import code as code_module
from tunefork.client.code import Code
from tunefork.errors import TuneforkError
from tunefork_sidecar.pod.code import unpack


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def names(folder):
    return {each.name for each in Code.of_folder(folder).files}


def test_secrets_and_environments_stay_whatever_an_ignore_file_says(tmp_path):
    never = [".git/config", "lib/.git", ".env", "lib/.env.local", ".tunefork/a/log", "a/__pycache__/b.pyc"]
    never += ["py311/pyvenv.cfg", "py311/bin/python", "deep/ml/conda-meta/history", "deep/ml/lib/a.so"]
    sent = {".gitignore": "*.yaml\n!.env*\n!py311", ".tuneforkignore": "!own.yaml\ndata/", "own.yaml": "", "env/a": ""}
    write(tmp_path, dict.fromkeys([*never, "other.yaml", "data/a"], "") | sent)
    assert names(tmp_path) == set(sent)
    with pytest.raises(TuneforkError, match="is itself a virtual environment"):
        names(tmp_path / "py311")


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(n, marks=pytest.mark.extended) for n in range(8, 200))])
def test_it_sends_what_git_would_add(tmp_path, seed):
    rng, folders = random.Random(seed), ["", "job/", "job/a/", "job/a/b/", "job/b/", "job/b/a/"]
    patterns = ["*.pt", "a", "a/", "/a", "b/*", "b/**", "**/b/c", "a/b", "job/a/", "*", "*/", "[cd]", "?.pt", "é e"]
    write(tmp_path, {folder + name: "" for folder in folders for name in ("c", "d.pt", "é e")})
    git = ["git", "-C", tmp_path / "job", "-c", "core.excludesFile="]
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for file in [".git/info/exclude", *(f"{each}.gitignore" for each in folders)]:
        lines = [rng.choice(["", "!"]) + each for each in rng.sample(patterns, rng.randrange(4))]
        lines += ["!/job"] * (file == ".gitignore")
        write(tmp_path, {file: rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n", " \n"]).join(lines)})
    listed = subprocess.check_output([*git, "ls-files", "-z", "--others", "--exclude-standard"], text=True)
    assert names(tmp_path / "job") == set(listed.split("\0")) - {""}


def test_files_arrive_for_any_user_and_no_link_leads_out(tmp_path):
    folder = write(tmp_path / "job", {"run.sh": "echo", "lib/a.py": "a", "../secret": "key", ".env": "key"})
    (folder / "run.sh").chmod(0o700)
    (folder / "empty").mkdir()
    os.mkfifo(folder / "pipe")
    links = {"in": folder / "lib/a.py", "lib/top": "..", "dot": ".env", "out": "../secret", "via": "out", "up": ".."}
    for name, target in (links | {"loop": "loop"}).items():
        (folder / name).symlink_to(target)
    code = Code.of_folder(folder)
    assert [each.split()[0] for each in code.left_out] == ["loop", "out", "pipe", "up", "via"]

    unpack(io.BytesIO(code.packed), pod := tmp_path / "pod")
    assert sorted(path.name for path in pod.iterdir()) == ["dot", "empty", "in", "lib", "run.sh"]
    assert (pod / "lib/top/in").resolve() == pod / "lib/a.py" and not (pod / "dot").exists()
    assert [(pod / name).stat().st_mode & 0o777 for name in ("run.sh", "lib", "lib/a.py")] == [0o777, 0o777, 0o666]


def test_only_names_contents_and_executable_bits_change_the_digest(tmp_path):
    first = Code.of_folder(write(tmp_path, {"b/c": "1", "a": "2", "study.yaml": ""}), without=tmp_path / "study.yaml")
    assert first.digest == Code.of_files({"a": b"2", "b/c": b"1"}).digest
    assert first.digest != Code.of_files({"a": b"2", "b/c": b"3"}).digest
    (tmp_path / "a").chmod(0o755)
    assert first.digest != Code.of_folder(tmp_path, without=tmp_path / "study.yaml").digest
    for files in ({"../a": b""}, {"/a": b""}, {"a": "text"}, {"a": b"", "a/b": b""}):
        with pytest.raises(TuneforkError):
            Code.of_files(files)


def test_too_much_is_refused_unread_and_the_largest_are_named(tmp_path, monkeypatch):
    write(tmp_path, {"train.py": "pass", "runs/model.pt": "", **{f"images/{n}": "" for n in range(20)}})
    os.truncate(tmp_path / "runs/model.pt", 10**12)
    with pytest.raises(TuneforkError, match=r"limit is 100 MB.*\n +931 GiB  runs/model.pt"):
        Code.of_folder(tmp_path)
    monkeypatch.setattr(code_module, "MAX_ENTRIES", 15)
    with pytest.raises(TuneforkError, match=r"over 15 files.*\n +\d+  images/"):
        Code.of_folder(tmp_path)


def test_a_dry_run_lists_the_files_and_warns_of_one_that_the_command_needs(tmp_path):
    Laptop(write(tmp_path, {".gitignore": "*.toml", "a.toml": ""})).write("pass", "--config=./a.toml", "${params.x}")
    result = CliRunner().invoke(app, ["run", str(tmp_path / "study.yaml"), "-n", "team", "--dry-run"])
    assert result.exit_code == 0 and "2 files" in result.stdout and "4 B  train.py" in result.stdout
    assert "names a.toml, which is not sent" in result.stderr
