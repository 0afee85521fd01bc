"""The script that follows a metrics file."""

import subprocess

import pytest

from tunefork_sidecar.host import FOLLOW_SCRIPT

LONG = b"x" * 1_500_000 + b"\n"


@pytest.mark.parametrize(
    "versions",
    [
        pytest.param([(b"a=1\n", b"a=1\n"), (b"a=1\na=", b"a="), (b"a=1\na=2", b"2")], id="appended"),
        pytest.param([(b"a=1", b"a=1"), (b"a=2", b"\na=2"), (b"a=3", b"\na=3")], id="rewritten at one size"),
        pytest.param([(b"a=1\n", b"a=1\n"), (b"", b""), (b"a=1\na=2\n", b"a=2\n")], id="history rewritten"),
        pytest.param([(b"a=0.55", b"a=0.55"), (b"a=0.5", b"\na=0.5")], id="cut to a prefix at the end"),
        pytest.param([(LONG, LONG), (LONG + b"a=1\n", b"a=1\n"), (b"a=2\n", b"\na=2\n")], id="long, then truncated"),
    ],
)
def test_each_line_is_printed_once(tmp_path, versions):
    """Each version of the file comes with what it adds. The last is written just as the trainer exits."""
    file = tmp_path / "-my metrics"
    argv = ["sh", FOLLOW_SCRIPT, "print", file.name, "scratch"]
    with subprocess.Popen(argv, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as follower:
        for content, gained in versions[:-1]:
            file.write_bytes(content)
            assert follower.stdout.read(len(gained)) == gained
        content, gained = versions[-1]
        file.write_bytes(content)
        follower.stdin.close()
        assert follower.stdout.read() == gained
