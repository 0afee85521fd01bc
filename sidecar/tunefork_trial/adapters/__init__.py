"""Connects libraries to the trial, in a program that is not changed. `tunefork_preload.adapters` loads these."""

from __future__ import annotations

import os
from typing import Any

from tunefork_trial.channel import Channel


def describe() -> dict[str, Any] | None:
    """The current trial, or None outside one. Unlike `current_trial`, this leaves printed metrics in use."""
    if "TUNEFORK_SOCKET" not in os.environ:
        return None
    with Channel() as channel:
        return channel.ask({"op": "describe"})
