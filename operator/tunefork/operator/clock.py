"""The operator's only source of time. Tests replace it with a clock that they advance by hand."""

import time

from tunefork_sidecar.sleep import sleep


class Clock:
    """The real clock."""

    now = staticmethod(time.time)
    monotonic = staticmethod(time.monotonic)
    sleep = staticmethod(sleep)
