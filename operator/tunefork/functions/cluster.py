"""Runs a function's study in Pods."""

from tunefork.client.study import Study
from tunefork.errors import TuneforkError
from tunefork.functions.call import Call


def run(call: Call, namespace: str) -> Study:
    raise TuneforkError("a function cannot be sent to a cluster yet")
