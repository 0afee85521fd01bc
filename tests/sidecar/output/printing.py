"""Feeds the output parser, and makes up output for it."""

import re

import yaml
from hypothesis import settings
from hypothesis import strategies as st

from tunefork_sidecar.output import AmbiguousLine, OutputParser

STDOUT, STDERR = 1, 2
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def parser_for(*objectives, also=(), unit="epoch", patterns=()):
    return OutputParser(objectives or ["loss"], also, unit, patterns)


def read(output, *objectives, **options):
    parser = parser_for(*objectives, **options)
    return parser.feed(STDOUT, output.encode() if isinstance(output, str) else output) + parser.close()


fragments = st.sampled_from(
    [
        *[
            b"loss",
            b"loss=",
            b"loss=0.5",
            b"mem: 2",
            b"epoch ",
            b"train ",
            b"best ",
            b"nan",
            b"1",
            b"e9",
            b"tensor(",
            b"{\n",
            b' "loss": 3,\n',
        ],
        *[bytes([byte]) for byte in b"\n\n\r\b\x1b\xe2 .,:=-'\"{}[])"],
        *[b"\x1b[0m", b"\x1b[A", b"\x1b[3D", "é".encode()],
    ]
)
outputs = st.lists(fragments | st.binary(max_size=3), max_size=60).map(b"".join)


def curve(output, metric="loss", **options):
    """The steps and values of one metric."""
    return [(each.step, each.metrics[metric]) for each in read(output, metric, **options) if metric in each.metrics]


def refusal(output, metric="loss", **options):
    """The text of the first refusal, or else the advice for a metric that was never read."""
    parser = parser_for(metric, **options)
    results = parser.feed(STDOUT, output.encode()) + parser.close()
    return next((str(each) for each in results if isinstance(each, AmbiguousLine)), None) or parser.advice()[metric]


def offered_patterns(message):
    """Each list of patterns in an error, read as a user's manifest would read it."""
    return [yaml.safe_load(each) for each in re.findall(r"metricsFrom\.patterns to (\['.*?'\])(?=[. ])", message)]
