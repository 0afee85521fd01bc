"""What SIGTERM does once a tracker has asked to hear of the trial's end."""

import signal
import subprocess
import sys

import pytest

START = """
import os, signal
from tunefork_trial.ending import on_trial_end
from tunefork_trial.sigterm import DeferredSigterm
deferred = DeferredSigterm()
def watch(): on_trial_end(lambda ending: print(ending, flush=True))
def terminate(): signal.raise_signal(signal.SIGTERM)
"""
KILLED = -signal.SIGTERM


@pytest.mark.parametrize(
    ("program", "printed", "code"),
    [
        ("watch(); terminate()", "terminated", KILLED),
        ("watch(); 1 / 0", "failed", 1),
        ("watch(); deferred.catch(); terminate(); print(deferred.received)", "True exited", 0),
        ("deferred.catch(); watch(); deferred.release(); terminate()", "terminated", KILLED),
        ("watch(); signal.signal(15, signal.SIG_DFL); deferred.catch(); terminate()", "exited", 0),
        ("watch(); ours = signal.signal(15, lambda *given: ours(*given)); terminate()", "exited", 0),
        ("watch(); print(os.wait()[1]) if os.fork() else terminate()", "15 exited", 0),
    ],
)
def test_the_program_still_saves_or_dies_as_it_would_have(program, printed, code):
    done = subprocess.run([sys.executable, "-c", START + program], capture_output=True, text=True)
    assert (done.stdout.split(), done.returncode) == (printed.split(), code)
