"""A warm start looks like a cold one, or else it is one and says why. These run on Python 3.8 too."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import tools
from tunefork_sidecar.pod.install import copy_client
from tunefork_sidecar.preload import PreloadHook

# Every `heavy` module begins with this, so that a program can tell whether it was forked.
HEAVY = "import os\nIMPORTED_BY = os.getpid()\n"
SHOW = "import json, os, sys\ndef show(*values): print(json.dumps([heavy.IMPORTED_BY != os.getpid(), *values]))\n"


class Worker:
    """Starts programs as a host does."""

    def __init__(self, folder, client, python):
        self.folder, self.python = folder, str(python)
        self.sockets = Path(tempfile.mkdtemp(dir="/tmp"))
        self.hook = PreloadHook(client, self.sockets / "warm")

    def write(self, heavy, program, **others):
        for name, text in {"heavy": HEAVY + heavy, "train": SHOW + program, **others}.items():
            (self.folder / f"{name}.py").write_text(text)

    def start(self, *args, command=None, preload=("heavy",), **env):
        assignment = SimpleNamespace(preload=list(preload))
        env = {"PATH": os.defpath, "PYTHONPATH": self.hook.python_path(), **env}
        env |= self.hook.offer(assignment, print)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        words = [*(command or [self.python, "train.py"]), *args]
        return subprocess.Popen(words, cwd=self.folder, env=env, start_new_session=True, **pipes)

    def run(self, *args, **options):
        with self.start(*args, **options) as process:
            out, err = process.communicate(timeout=60)
        shown = [json.loads(line) for line in out.splitlines() if line.startswith("[")]
        is_warm, *values = shown[-1] if shown else [None]
        return SimpleNamespace(code=process.returncode, out=out, err=err, is_warm=is_warm, values=values)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    copy_client(folder := tmp_path_factory.mktemp("client"))
    return folder


@pytest.fixture
def worker(request, tmp_path, client):
    is_oldest = getattr(request, "param", None) == "3.8"
    worker = Worker(tmp_path, client, tools.fetch("oldest-trainer-python") / "python" if is_oldest else sys.executable)
    yield worker
    shutil.rmtree(worker.sockets)  # The servers then exit.


on_both_pythons = pytest.mark.parametrize("worker", ["3.8", "latest"], indirect=True)

EVERYTHING = """
import atexit, multiprocessing, signal, threading, time
import heavy, resource
def square(x): return x * x
class Last:
    def __del__(self): print("finalized in", os.path.basename(os.getcwd()))
if __name__ == "__main__":
    last, unclosed, heavy.Registry.file = Last(), open("own.txt", "w"), open("unclosed.txt", "w")
    unclosed.write("kept"), heavy.Registry.file.write("kept")
    atexit.register(print, "the program's atexit")
    heavy.calls.append(sys.argv)
    files, threads = sorted(os.listdir("/proc/self/fd")), threading.active_count()  # What a pool leaves can vary.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        squares = pool.map(square, [3])
    signals = [str(signal.getsignal(number))[:30] for number in (2, 13, 15, 17)]
    show(heavy.calls, getattr(sys, "orig_argv", 0), sys.path, dict(os.environ), __file__, __package__, resource.OWN,
         squares, signals, files, os.getsid(0) == os.getpid(), sys.stdin.read(),
         sys.stdout.line_buffering, sys.flags.optimize, threads)
    raise ValueError("the end")
"""
SIDE_EFFECTS = """
import atexit, sys
print("said at import"), print("warned at import", file=sys.stderr)
atexit.register(print, "the module's atexit")
os.environ.setdefault("SET_AT_IMPORT", "1")
sys.path.append("/added/at/import")
calls = []
class Registry: pass
"""


@on_both_pythons
@pytest.mark.parametrize("way", ["script", "module", "console script"])
def test_a_warm_start_is_the_same_as_a_cold_one(worker, way):
    worker.write(SIDE_EFFECTS, EVERYTHING, resource="OWN = 'shadows a module that the hook uses'")
    script = worker.folder / "console-script"
    script.write_text(f"#!{worker.python}\n{SHOW}{EVERYTHING}")
    script.chmod(0o755)
    ways = {"script": [worker.python, "-O", "train.py"], "module": [worker.python, "-mtrain"]}
    command = ways.get(way, [script])
    cold = worker.run("--lr", "é 2", command=command, preload=[], LR="2")
    worker.run("--first", command=command, LR="0", ONLY_FIRST="1")
    worker.run("--second", command=command, LR="1")
    warm = worker.run("--lr", "é 2", command=command, LR="2")
    assert (cold.is_warm, warm.is_warm) == (False, True), warm.err
    assert (warm.code, warm.out.replace("[true", "[false"), warm.err) == (cold.code, cold.out, cold.err)
    assert "finalized" in warm.out
    assert (worker.folder / "unclosed.txt").read_text() == "kept"
    assert (worker.folder / "own.txt").read_text() == "kept"


@on_both_pythons
def test_signals_and_exit_codes_pass_through(worker):
    program = """
import heavy, signal, time
show()
if sys.argv[1] == "handles": signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
if sys.argv[1] == "aborts": os.abort()
if sys.argv[1] != "returns": print("ready", flush=True), time.sleep(60)
"""
    worker.write("", program)
    assert worker.run("returns").code == 0
    assert worker.run("aborts").code == -signal.SIGABRT
    for habit, number, code in [("handles", 15, 7), ("waits", 15, -15), ("waits", 2, -2), ("waits", 9, -9)]:
        with worker.start(habit) as process:
            assert (process.stdout.readline(), process.stdout.readline()) == ("[true]\n", "ready\n")
            process.send_signal(number)
            process.communicate(timeout=30)  # This also waits for the fork, which holds the pipes.
        assert process.returncode == code


@pytest.mark.parametrize("seed", [None, 5])
def test_random_streams_differ_unless_the_module_seeded_them(worker, seed):
    heavy = f"""
import random, numpy.random
own, of_numpy = random.Random({seed}), numpy.random.default_rng({seed})
if {seed}: random.seed({seed}), numpy.random.seed({seed})
"""
    program = "import heavy\nfrom heavy import *\nshow(*(g.random() for g in (random, numpy.random, own, of_numpy)))"
    worker.write(heavy, program)
    runs = [worker.run() for _ in range(3)]
    assert [run.is_warm for run in runs] == [False, True, True], runs[-1].err
    for draws in zip(*(run.values for run in runs), strict=True):
        assert len(set(draws)) == (1 if seed else 3)


READS = "SETTING = os.environ.get('SETTING')"
SHOWS = "import heavy\nshow(heavy.SETTING)"


@on_both_pythons
def test_what_the_program_sets_before_its_imports_is_honoured(worker):
    (worker.folder / "library").mkdir()
    worker.write("", f"sys.path.insert(0, 'library')\nos.environ.setdefault('SETTING', 'own')\n{SHOWS}")
    (worker.folder / "library/heavy.py").write_text(HEAVY + READS)
    worker.run()
    assert vars(worker.run()).items() >= {"is_warm": True, "values": ["own"], "err": ""}.items()


@pytest.mark.parametrize(
    ("heavy", "prologue", "reason"),
    [
        (READS, "os.environ['SETTING'] = sys.argv[1]", "it reads SETTING, which the program computes"),
        (READS, "os.environ['SETTING'] = 'a' if sys.argv[1] == 'a' else 'b'", "does not always set SETTING"),
        (READS, "if sys.argv[1] == 'b': os.environ['SETTING'] = 'b'", "does not always set SETTING"),
        ("SETTING = os.environ['VARIES']", "", "VARIES differs from the first trial's"),
        ("SETTING = dict(os.environ)['VARIES']", "", "VARIES differs from the first trial's"),
        ("SETTING = 'b'", "os.environ['OMP_NUM_THREADS'] = str(ord(sys.argv[1]))", "it reads OMP_NUM_THREADS"),
        ("import sys; SETTING = sys.argv[1:][0]", "", "it reads the program's arguments"),
        ("SETTING = 'b'", "sys.path.insert(0, sys.argv[1])", "does not always have the same sys.path"),
        ("SETTING = 'b'; log = open('log', 'a')", "", "log open"),
        ("SETTING = 'b'; import subprocess; child = subprocess.Popen(['true'])", "", "it starts a process"),
        ("SETTING = 'b'; import _thread, time; _thread.start_new_thread(time.sleep, (9,))", "", "it starts a thread"),
        ("SETTING = __import__('__main__').SETTING", "SETTING = sys.argv[1]", "importing it raised AttributeError"),
    ],
)
def test_a_start_that_would_differ_is_cold_and_says_why(worker, heavy, prologue, reason):
    worker.write(heavy, f"{prologue}\n{SHOWS}")
    worker.run("a", VARIES="a")
    for _ in range(2):
        run = worker.run("b", VARIES="b")
        assert (run.code, run.is_warm, run.values) == (0, False, ["b"]), run.err
        assert reason in run.err
    assert "starts again" not in run.err


def test_an_edited_module_is_imported_again(worker):
    worker.write("SETTING = 'old'", SHOWS)
    worker.run()
    assert worker.run().is_warm
    worker.write("SETTING = 'edited'", SHOWS)
    run = worker.run()
    assert run.values == ["edited"]
    assert "heavy.py has changed" in run.err


def test_submodules_are_learned_and_only_an_unsafe_one_is_left_out(worker):
    (package := worker.folder / "package").mkdir()
    for name, text in {"__init__": "", "late": HEAVY, "unsafe": f"{HEAVY}log = open('log', 'a')"}.items():
        (package / f"{name}.py").write_text(text)
    worker.write(
        "", "import package\nfrom package import unsafe, late as heavy\nshow(unsafe.IMPORTED_BY - os.getpid())"
    )
    _, run = (worker.run(preload=["package", "mispelt"]) for _ in range(2))
    assert (run.is_warm, run.values) == (True, [0])
    assert "package.unsafe is not preloaded" in run.err
    assert "mispelt is not preloaded, because no trial has imported it" in run.err


@pytest.mark.parametrize(("launcher", "is_warm"), [("torchrun", True), ("other", False)])
def test_only_a_launchers_children_start_warm(worker, launcher, is_warm):
    worker.write("RANK = os.environ['LOCAL_RANK']", "import heavy\nshow(heavy.RANK)")
    start_ranks = """
import os, subprocess, sys
for rank in "01": subprocess.run([sys.executable, "train.py"], env=dict(os.environ, LOCAL_RANK=rank))
"""
    (worker.folder / launcher).write_text(start_ranks)
    *_, run = (worker.run(command=[worker.python, launcher]) for _ in range(3))
    assert [json.loads(line) for line in run.out.splitlines()] == [[is_warm, "0"], [is_warm, "1"]]
    assert ("no trial has imported it" in run.err) != is_warm


# As in NVIDIA's driver, 3 is CUDA_ERROR_NOT_INITIALIZED.
DRIVER = "int status = 3; int cuInit(int flags) { return status = 0; } int cuDeviceGetCount(int *n) { return status; }"


@pytest.mark.parametrize("starts_cuda", [False, True])
def test_a_module_may_load_the_cuda_driver_but_not_start_it(worker, starts_cuda):
    compile_driver = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "driver.so", "-xc", "-"]
    subprocess.run(compile_driver, input=DRIVER, text=True, cwd=worker.folder, check=True)
    heavy = f"import ctypes\ndriver = ctypes.CDLL('./driver.so')\nif {starts_cuda}: driver.cuInit(0)"
    worker.write(heavy, "import heavy\nshow()")
    _, run = worker.run(), worker.run()
    assert (run.is_warm, "it starts CUDA" in run.err) == (not starts_cuda, starts_cuda)


@on_both_pythons
def test_the_fork_server_of_multiprocessing_starts_warm_too(worker):
    program = """
import heavy, multiprocessing, subprocess
def look(): return heavy.IMPORTED_BY, os.getppid(), [name for name in os.environ if "PRELOAD" in name]
if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["heavy"])
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        importer, forkserver, variables = pool.apply(look)
    show(importer != forkserver, variables, b"PRELOAD" in subprocess.check_output("env"))
"""
    worker.write("", program)
    runs = [worker.run() for _ in range(2)]
    assert [run.values for run in runs] == [[False, [], False], [True, [], False]], runs[-1].err


def test_code_that_differs_between_trials_starts_cold(worker):
    worker.write("", "")
    _, run = (worker.run(command=[worker.python, "-c", f"{SHOW}import heavy\nshow({value})"]) for value in (1, 2))
    assert (run.is_warm, run.values) == (False, [2])
    assert "its command differs" in run.err
