"""Reading TensorBoard's event files."""

import math
import random

import numpy as np
import pytest
from tensorboard.util.tensor_util import make_tensor_proto

from tests.trackers.event_files import event, records
from tunefork_sidecar.output import AmbiguousLine
from tunefork_sidecar.tensorboard import events, stream
from tunefork_sidecar.tensorboard.reader import EventReader

LOOK = b"\n"


def piece(path, data, offset=0):
    return f"{offset} {len(data)} {path}\n".encode() + data


def read(data, metric="loss", unit=None, last_step=None):
    reader = EventReader([metric], [], unit, last_step)
    results = reader.feed(1, data) + reader.close()
    return [str(each) if isinstance(each, AmbiguousLine) else (each.step, each.metrics) for each in results]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64", "uint8", "bool"])
def test_a_tensor_of_one_number_is_a_scalar(dtype):
    value = {"b": 1, "u": 200, "i": -3, "f": 0.375}[np.dtype(dtype).kind]
    listed = make_tensor_proto(np.array(value, dtype))
    packed = {"dtype": listed.dtype, "tensor_content": np.array(value, dtype).tobytes()}
    for tensor in (listed, packed):
        assert events.decode(event(7, 1.5, tag="a/b", tensor=tensor)) == (1.5, 7, {"a/b": value}, False)


def test_other_values_are_not_scalars():
    for tensor in (np.zeros((2, 3)), np.zeros(0), np.array("text")):
        assert events.decode(event(1, tag="loss", tensor=make_tensor_proto(tensor))).scalars == {}
    assert events.decode(event(1, tag="loss", image={"height": 1})).scalars == {}


def test_any_split_of_the_bytes_and_any_restart_give_the_same_reports(monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD_BYTES", 100)
    data = records(("loss", 1, 0.1), ("x" * 200, 1, 1), ("loss", 2, 0), ("loss", 3, math.inf))
    for seed in range(40):
        rng, reader, results = random.Random(seed), EventReader(["loss"], [], None, None), []
        cuts = sorted(rng.sample(range(len(data)), 3))
        # One look misses the file, so that it is sent again. The last record is never finished.
        spans = [(0, cuts[0]), (cuts[0], cuts[1]), (0, cuts[2]), (cuts[2], len(data))]
        printed = b"".join(piece("a b/f", data[start:end], start) + LOOK for start, end in spans)
        printed += piece("a b/f", records(("loss", 4, 9))[:-1], len(data))
        while printed:
            size, saved = rng.randint(1, 60), reader.snapshot()
            (reader := EventReader(["loss"], [], None, None)).restore(saved)
            results += reader.feed(1, printed[:size])
            printed = printed[size:]
        reports = [(each.step, each.metrics["loss"]) for each in results + reader.close()]
        assert reports == [(1, 0.1), (2, 0), (3, math.inf)]


def test_a_damaged_record_is_refused():
    data = records(("loss", 1, 0.5))
    for place in range(len(data)):
        damaged = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        assert "the event file f is damaged" in read(piece("f", damaged))[0]


KERAS = piece("0107/train/f", records(("epoch_loss", 0, 4, 1), ("epoch_loss", 1, 2, 3))) + piece(
    "0107/validation/f", records(("epoch_loss", 0, 5, 2), ("epoch_loss", 1, 3, 4))
)


def test_a_tag_in_two_folders_must_be_named_with_its_folder():
    [problem] = read(KERAS, "epoch_loss")
    assert problem.endswith("Name the metric train/epoch_loss or validation/epoch_loss")
    assert read(KERAS, "validation/epoch_loss") == [
        (0, {"train/epoch_loss": 4, "validation/epoch_loss": 5}),
        (1, {"train/epoch_loss": 2, "validation/epoch_loss": 3}),
    ]


def test_a_metric_is_never_part_of_a_tag_and_the_names_that_would_work_are_listed():
    reader = EventReader(["loss"], [], None, None)
    assert (
        reader.feed(1, piece("version_3/f", records(("lr", 1, 1), ("val/loss", 1, 1))) + KERAS) + reader.close() == []
    )
    assert reader.names_seen() == ["val/loss", "train/epoch_loss", "lr", "validation/epoch_loss"]


def test_several_files_may_continue_or_repeat_a_series_but_not_contradict_it():
    first = piece("f", records(("loss", 1, 4), ("loss", 2, 2)))
    assert read(first + piece("g", records(("loss", 2, 2), ("loss", 3, 1)))) == read(
        piece("f", records(("loss", 1, 4), ("loss", 2, 2), ("loss", 3, 1)))
    )
    assert "at step 2 as both 2.0 and 3.0" in read(first + piece("g", records(("loss", 2, 3))))[0]
    summary = records(("_hparams_/session_start_info", 0, 0), ("loss", 0, 2))
    assert read(first + piece("1704.5/g", summary)) == read(first)


@pytest.mark.parametrize(
    ("unit", "logged", "expected"),
    [
        ("step", [469, 938], [469, 938]),
        ("epoch", [0, 1, 2], [0, 1, 2]),
        ("epoch", [5, 10], [5, 10]),
        ("epoch", [469, 938], [1, 2]),
        (None, [0, 0, 0], [0, 1, 2]),
        ("epoch", [1, 1, 2], [1, 1, 2]),
    ],
)
def test_steps_are_in_the_studys_unit(unit, logged, expected):
    data = piece("f", records(*(("loss", step, 1) for step in logged)))
    assert [step for step, _ in read(data, unit=unit, last_step=10)] == expected


def test_a_scalar_that_is_named_after_the_unit_gives_the_step_even_if_it_comes_a_little_later():
    parts = [
        [("loss", 3, 2)],
        [("train/epoch", 3, 1), ("train/epoch", 5, 1.5), ("loss", 7, 1)],
        [("train/epoch", 7, 2)],
    ]
    data, offset = b"", 0
    for part in (records(*rows) for rows in [*parts, [("test", 8, 9)]]):
        data, offset = data + piece("f", part, offset) + LOOK, offset + len(part)
    assert read(data, unit="epoch", last_step=10) == [
        (1, {"loss": 2, "train/epoch": 1}),
        (2, {"loss": 1, "train/epoch": 2}),
        (2, {"test": 9}),
    ]
