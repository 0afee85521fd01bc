"""Each command of the command line, as a new process."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from benchmarks.overhead.places import Local, Place, time_command
from benchmarks.overhead.studies import NO_OP, expect, study
from tunefork import ScriptedStudy
from tunefork.engine.engine import Engine
from tunefork.engine.inputs import Ask
from tunefork.local.folder import StudyFolder
from tunefork.plugins import TrialState
from tunefork.storage.sqlite_log import SqliteLog
from tunefork_sidecar import wire


def reading(place: Place, name: str) -> dict[str, float]:
    return {command: time_command(command, name, *place.option) for command in ("trials", "best", "logs", "lineage")}


def local_only(place: Local, manifest: Path, trials: int) -> Iterator[tuple[str, float]]:
    """`run` opens the finished study, and finds nothing to do."""
    yield "validate", time_command("validate", manifest)
    yield "run", time_command("run", manifest, *place.option)

    name = f"scripted-{trials}"
    scripted = place.write(study(name, NO_OP, trials + 1))
    driver = ScriptedStudy(scripted, place.folder)
    _fill(StudyFolder(place.folder, name), trials)
    expect("scripted trials", sum(each.state is TrialState.COMPLETED for each in driver.trials()), trials)
    yield "ask", time_command("ask", scripted, *place.option)
    yield "tell", time_command("tell", name, str(trials), "loss=1", *place.option)


def _fill(folder: StudyFolder, trials: int) -> None:
    """Logs what asking and telling would, without the minutes that a sync for each would take."""
    with closing(SqliteLog(folder.log_path)) as log:
        state = log.load()
        assert state is not None
        engine, events = Engine(state), []
        for run in range(trials):
            told = [wire.Started(run, 1, 0), wire.Report(run, 2, 0, 1.0, {"loss": 1.0}), wire.Exited(run, 3, 0, 0)]
            for inputs in ([Ask()], told):
                entry = engine.step(time.time(), inputs)
                events += entry.events
        log.append(replace(entry, events=events))
