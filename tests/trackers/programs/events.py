"""Prints nothing, and never flushes or closes its writer. With x over 0.5, it goes on until it is killed."""

import sys
import time

library, folder, x = sys.argv[1], sys.argv[2], float(sys.argv[3])
if library == "tensorboard":
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter(folder)

    def log(tag, value, step):
        writer.add_event(
            Event(wall_time=time.time(), step=step, summary={"value": [{"tag": tag, "simple_value": value}]})
        )
else:
    log = __import__(library, fromlist=["SummaryWriter"]).SummaryWriter(folder).add_scalar

for epoch in (1, 2, 3):
    log("val/loss", x / epoch, epoch * 100)
    if epoch == 2 and x > 0.5:
        time.sleep(600)
