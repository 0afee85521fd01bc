"""Output as bytes: redraws, chunks, restarts, bounds and the tail."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sidecar.output.printing import STDERR, STDOUT, fragments, outputs, parser_for, read, seeded
from tunefork_sidecar.output import PrintedReport


def test_streams_do_not_mix_their_unfinished_lines():
    parser = parser_for()
    assert parser.feed(STDOUT, b"loss=0.1") + parser.feed(STDERR, b"99 warnings\n") == []
    assert parser.feed(STDOUT, b"5\n") == [PrintedReport(1, {"loss": 0.15})]


@pytest.mark.parametrize(
    "output",
    [
        "loss=0.5\r\n",
        "\rloss=0.125\rloss=0.5\n",
        "loss=0.125\rloss=0.5\r",
        "loss=0.9\r        \rloss=0.5\r\r\n",
        "loss=0.9\b\b\b0.5\n",
        "loss=0.9\x1b[2K\x1b[1Gloss=0.5\n",
        "loss=0.9\x1b[1000Dloss=0.5\n",
        "\n\rloss=0.9\x1b[A\n\rloss=0.7\x1b[A\rloss=0.5\n",
    ],
)
def test_only_what_a_line_finally_shows_counts(output):
    assert read(output) == [PrintedReport(1, {"loss": 0.5})]


def test_report_after_50_mb_of_progress_bars_is_read_in_bounded_memory():
    parser = parser_for()
    parser.feed(STDOUT, b"starting\n")
    bars = ("\r\x1b[32m 42%|████\x1b[0m| loss=0.9 ".encode() + b"\xe2\x96") * 1500
    for _ in range(50_000_000 // len(bars)):
        assert parser.feed(STDOUT, bars) == []
    assert len(json.dumps(parser.snapshot())) < 1000
    assert parser.feed(STDOUT, b"\rloss=0.5\n") == [PrintedReport(1, {"loss": 0.5})]
    assert parser.tail() == "starting\nloss=0.5\n"


@pytest.mark.parametrize("chunk_size", [1000, 1_000_000])
def test_overlong_line_is_skipped_and_the_next_is_read(chunk_size):
    output = b"." * 500_000 + b" loss=0.9\r\nloss=0.5\n"
    parser, reports = parser_for(), []
    for start in range(0, len(output), chunk_size):
        reports += parser.feed(STDOUT, output[start : start + chunk_size])
        assert len(json.dumps(parser.snapshot())) < 100_000
    assert reports == [PrintedReport(1, {"loss": 0.5})]


def test_tail_shows_both_streams_as_a_terminal_would():
    parser = parser_for()
    parser.feed(STDOUT, b"\x1b[31mred\x1b[0m \xff\n10%\r20%")
    parser.feed(STDERR, b"Traceback\r\nValueError")
    assert parser.tail() == "red \ufffd\nTraceback\n20%\nValueError"


def test_tail_is_bounded_in_bytes():
    parser = parser_for()
    parser.feed(STDOUT, b"\xff\xfe\n" * 50_000 + b"the end")
    assert 16_000 < len(parser.tail().encode()) <= 16 * 1024
    assert parser.tail().endswith("the end")


@seeded
@given(st.lists(outputs, max_size=6), st.integers(1, 9))
def test_chunk_boundaries_never_change_the_result(lines, chunk_size):
    output = b"\nloss=1".join(lines)
    whole, chunked = parser_for(also=["mem"]), parser_for(also=["mem"])
    chunks = [output[start : start + chunk_size] for start in range(0, len(output), chunk_size)]
    results = [result for chunk in chunks for result in chunked.feed(STDOUT, chunk)] + chunked.close()
    assert repr(results) == repr(whole.feed(STDOUT, output) + whole.close())
    assert chunked.tail() == whole.tail()


@seeded
@given(st.lists(st.tuples(st.sampled_from([STDOUT, STDERR]), fragments | st.just(b" loss=1\n")), max_size=40))
def test_restart_from_a_snapshot_never_changes_the_result(writes):
    steady, restarted = parser_for(), parser_for()
    for stream, data in writes:
        snapshot = json.dumps(restarted.snapshot(), allow_nan=False)
        restarted = parser_for()
        restarted.restore(json.loads(snapshot))
        assert repr(restarted.feed(stream, data)) == repr(steady.feed(stream, data))
    assert repr(restarted.close()) == repr(steady.close())


@seeded
@given(outputs | st.binary())
def test_arbitrary_bytes_never_raise(output):
    parser = parser_for()
    parser.feed(STDERR, output)
    parser.names_seen()
    parser.close()
    parser.tail().encode()
