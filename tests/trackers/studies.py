"""The Studies that the trackers' tests run, and a reader of W&B's offline runs."""

import json
import struct

from tests.studies import manifest, template

# Trials take turns on one worker, so each is paused and resumed, and some are forked.
PAUSED_AND_FORKED = {
    "resource": {"unit": "epoch", "max": 4},
    "scheduler": {"pbt": {"interval": 2, "population": 2, "fraction": 0.5}},
    "checkpoints": {"size": "1Gi"},
    "budget": {"trials": 3},
    "reusePods": True,
}
SECOND_IS_PRUNED = {
    "resource": {"unit": "epoch", "max": 3},
    "scheduler": {"asha": {"reduction": 2, "minSteps": 1}},
    "enqueue": [{"x": 0.25}, {"x": 0.75}],
    "budget": {"trials": 2},
}


def run_study(laptop, *command, name="study", code=0, **spec):
    study = manifest(name, template=template(*command), **{"parallelism": 1, "budget": {"trials": 1}} | spec)
    (laptop.folder / "study.yaml").write_text(json.dumps(study))
    laptop.run(code=code)
    return laptop.trials(name)


def offline_runs(folder):
    """What each `wandb.init` recorded, in order."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = []
    for path in folder.glob("wandb/offline-run-*/*.wandb"):
        run = {"config": {}, "steps": [], "code": None}
        for record in map(Record.FromString, _records(path.read_bytes())):
            if record.HasField("run"):
                run |= {"id": record.run.run_id, "name": record.run.display_name, "group": record.run.run_group}
                run["began"] = record.run.start_time.ToNanoseconds()
            elif record.HasField("history"):
                run["steps"].append(record.history.step.num)
            elif record.HasField("exit"):
                run["code"] = record.exit.exit_code
            for each in (*record.run.config.update, *record.config.update):
                run["config"][each.key or each.nested_key[0]] = json.loads(each.value_json)
        runs.append(run)
    return sorted(runs, key=lambda run: run["began"])


def _records(data):
    """The file is a LevelDB log after 7 bytes of header. A record of kind 1 is whole, and one of kind 4 ends parts."""
    position, record, block = 7, b"", 32768
    while position + 7 <= len(data):
        if block - position % block < 7:
            position += block - position % block
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        record += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            yield record
            record = b""
