"""Reading output with a user's own patterns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sidecar.output.printing import STDOUT, outputs, seeded
from tunefork_sidecar.output import AmbiguousLine, OutputParser, PrintedReport


def read(output, *patterns):
    parser = OutputParser(["loss"], [], "epoch", patterns)
    return parser.feed(STDOUT, output.encode()) + parser.close()


@pytest.mark.parametrize(
    ("pattern", "line", "step", "metrics"),
    [
        (r"^error is (\S+)$", "\ufefferror is \x1b[1m1e-3\x1b[0m\r\n", 1, {"loss": 0.001}),
        (r"error is (\S+)", "the error is 93.5%, for now", 1, {"loss": 93.5}),
        (r"error is (\S+)", "the error is 0.0188.", 1, {"loss": 0.0188}),
        (r"{(\w+) -> ((-?\d+)(\.\d+)?)}", "{loss -> 0.5} {mem -> 2} {Epoch -> 4}", 4, {"loss": 0.5, "mem": 2}),
        (r"(?P<value>[\d.]+) (?P<name>\w+)", "é 0.5 loss, 2 mem", 1, {"loss": 0.5, "mem": 2}),
        (r"(?P<epoch>\d+),(?P<loss>[^,]+)(,(?P<mem>\d+))?", "epoch,loss\n3,0.25", 3, {"loss": 0.25}),
    ],
)
def test_groups_give_names_values_and_steps(pattern, line, step, metrics):
    assert read(line, pattern) == [PrintedReport(step, metrics)]


def test_patterns_replace_the_built_in_reading_and_share_a_line():
    output = "loss=9\nerror n/a\n[7] error 0.5"
    assert read(output, r"error (\S+)", r"\[(?P<epoch>\d+)\]") == [PrintedReport(7, {"loss": 0.5})]


def test_other_metrics_are_recorded_from_lines_of_their_own():
    found = read("loss=2\nmem=7\nmem=1 mem=3\nloss=1", r"(\w+)=(\d)")
    assert found == [PrintedReport(1, {"loss": 2}), PrintedReport(1, {"mem": 7}), PrintedReport(2, {"loss": 1})]


def test_two_values_on_one_line_are_not_guessed_at():
    (found,) = read("error 1 error 2", r"error (\S+)")
    assert isinstance(found, AmbiguousLine)


def test_pattern_that_would_backtrack_for_ever_still_reads():
    assert read("a" * 60_000 + "\naa!0.5", r"^(?:a+)+!(\S+)") == [PrintedReport(1, {"loss": 0.5})]


@seeded
@given(st.lists(outputs, max_size=6), st.integers(1, 9), st.sampled_from([r"(\w*)=(\S*)", r"(?P<loss>\C?)$"]))
def test_any_bytes_in_any_chunks_give_one_result(lines, size, pattern):
    output = b"\nloss=1".join(lines)
    whole, chunked = (OutputParser(["loss"], [], None, [pattern]) for _ in range(2))
    results = [each for at in range(0, len(output), size) for each in chunked.feed(STDOUT, output[at : at + size])]
    assert repr(results + chunked.close()) == repr(whole.feed(STDOUT, output) + whole.close())
    assert chunked.names_seen() == whole.names_seen()


def test_batch_groups_keep_only_the_last_batch():
    output = "[ 0/12] 9 (9)\n[12/12] 8 (0.5)\n[ 0/12] 7 (7)\n[12/12] 6 (0.4)"
    found = read(output, r"(?P<batch>\d+)/(?P<last_batch>\d+).*\((\S+)\)")
    assert found == [PrintedReport(1, {"loss": 0.5}), PrintedReport(2, {"loss": 0.4})]
