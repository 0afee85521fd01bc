"""Makes events with TensorBoard's own classes."""

import io

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


def event(step, time=0, **fields):
    return Event(wall_time=time, step=step, summary=Summary(value=[Summary.Value(**fields)])).SerializeToString()


def records(*rows):
    """Each row is a tag, a step, a value and perhaps a time."""
    file = io.BytesIO()
    for tag, step, value, *time in rows:
        RecordWriter(file).write(event(step, *time, tag=tag, simple_value=value))
    return file.getvalue()
