"""The server of `tunefork ui` on a folder, and who may use it."""

import json
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.cluster import eventually
from tests.web.serving import Tab, serving
from tests.web.studies import crash, study
from tunefork.web.server import folder, limits, output
from tunefork.web.server.local import local_application


@pytest.fixture
def tab(tmp_path):
    with serving(local_application(tmp_path / ".tunefork", None, "secret")) as address:
        yield Tab(f"{address}/secret/")


def phases(listed):
    return {row["name"]: row["phase"] for row in listed["studies"]}


def test_the_list_waits_for_studies_and_then_sends_only_changes(store, tab, tmp_path, monkeypatch):
    listed, log = tab.get("studies"), study(trials=4).log
    assert (listed["studies"], listed["problems"]) == ([], [])

    store(log[:10])
    store(study(crash, name="broken").log, "broken")
    with monkeypatch.context() as patch:
        patch.setattr(folder, "READ_SECONDS", -1)
        assert phases(tab.get("studies")) == {"broken": "Loading", "study": "Loading"}
    listed = tab.get(f"studies?since={listed['cursor']}")
    assert (listed["reset"], phases(listed)) == (False, {"broken": "Failed", "study": "Stopped"})

    store(log[10:])
    shutil.rmtree(tmp_path / ".tunefork/broken")
    listed = tab.get(f"studies?since={listed['cursor']}")
    assert (phases(listed), listed["removed"]) == ({"study": "Succeeded"}, ["-/broken"])
    assert tab.get(f"studies?since={listed['cursor']}")["studies"] == []
    assert tab.get("studies?since=nonsense")["reset"]
    assert "no study named 'broken'" in tab.get("studies/-/broken", 404)["error"]


def test_a_running_study_is_steered_killed_and_restarted(laptop):
    def act(action, status=200, **fields):
        return tab.post("studies/-/study/actions", status, uid=first["uid"], action=action, **fields)

    def shown():
        return tab.send("GET", "api/studies/-/study").json()

    script = "echo 'trial <b>'; echo loss=$1; until [ -e done ]; do sleep 0.05; done"
    laptop.write_wrapper(script, "${params.x}", budget={"trials": 2})
    with laptop.start("ui", "-o", "json") as server:
        try:
            tab = Tab(json.loads(server.stdout.readline())["url"])
            assert tab.get("studies")["studies"] == []
            with laptop.start("run", "study.yaml") as run:
                try:
                    first = eventually(lambda: (each := shown()).get("data") and each["data"]["trials"] and each, "it")
                    assert tab.get("studies/-/study/rights") == {"act": True, "why": "", "budget": {"trials": 2}}
                    eventually(lambda: "<b>" in tab.get("studies/-/study/trials/0/output")["text"], "its output")
                    act("raiseBudget", budget={"trials": 3})
                    assert "number 1 in the queue" in act("enqueue", params={"x": "0.25"})["message"]
                    assert act("stop", trial=0)["trial"] == 0
                    assert "only a failed trial" in act("retry", 422, trial=0)["error"]
                    eventually(lambda: shown()["row"]["trials"] == 2, "the next trial")
                    assert phases(tab.get("studies")) == {"study": "Running"}
                finally:
                    run.kill()
            (laptop.folder / "done").touch()
            assert shown()["data"]["phase"] == phases(tab.get("studies"))["study"] == "Stopped"
            assert tab.get("studies/-/study/rights")["budget"] == {"trials": 3}
            assert tab.get("studies/-/study/trials/1")["params"] == {"x": 0.25}

            laptop.run("--restart")
            second = tab.get(f"studies/-/study?since={first['data']['cursor']}")
            assert second["uid"] != first["uid"]
            assert (second["data"]["isWhole"], second["data"]["phase"]) == (True, "Succeeded")
            assert act("suspend", 409)["reason"] == tab.get(f"studies/-/study/best?uid={first['uid']}", 409)["reason"]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_only_the_printed_address_on_a_local_name_is_answered(store, tab, tunefork):
    store(study(trials=1).log)
    parts = urlsplit(tab.address)
    assert tab.send("GET", "api/studies/-/study", Host="localhost:9000").status == 200
    assert tab.send("GET", "api/studies/-/study", Host=f"example.com:{parts.port}").status == 403
    stranger = Tab(f"http://{parts.netloc}/")
    assert {stranger.send("GET", path).status for path in ("", "guess/", "guess/api/studies", "healthz")} == {403}
    assert "give another --port" in tunefork("ui", "--port", str(parts.port), code=1)
    assert "did you mean 'study'" in tunefork("ui", "stody", "--dir", ".tunefork", code=1)


def test_another_site_can_link_to_the_page_and_do_nothing_else(store, tab):
    store(study(trials=4).log[:10])
    path, action = "api/studies/-/study/actions", {"uid": tab.get("studies/-/study")["uid"], "action": "suspend"}
    assert tab.send("POST", path, action, **{"X-Tunefork": None}).status == 403
    for site in ("cross-site", "same-site"):
        foreign = {"Sec-Fetch-Site": site}
        assert tab.send("POST", path, action, **foreign).status == tab.send("GET", "api/me", **foreign).status == 403
        page = tab.send("GET", "?study=-/study", **foreign)
        assert (page.status, page.headers["Content-Security-Policy"]) == (200, "frame-ancestors 'none'")
    assert "Access-Control-Allow-Origin" not in tab.send("OPTIONS", path, Origin="https://example.com").headers
    assert tab.send("POST", path, action).json()["message"] == "Suspended study."


def test_bad_requests_are_explained(store, tab, monkeypatch):
    store(study(trials=1).log)
    uid = tab.get("studies/-/study")["uid"]
    assert "`uid`" in tab.post("studies/-/study/actions", 422, action="suspend")["error"]
    assert "'delete'" in tab.post("studies/-/study/actions", 422, uid=uid, action="delete")["error"]
    assert tab.post("studies/-/study/actions", 413, uid="x" * 70_000)["reason"] == "Invalid"
    assert "no trial 5" in tab.get("studies/-/study/trials/5/output", 422)["error"]
    assert "no run 9" in tab.get("studies/-/study/trials/0/output?run=9", 422)["error"]
    assert "start: 'x'" in tab.get("studies/-/study/trials/0/output?start=x", 422)["error"]
    assert tab.get("studies/-/..%2Fother", 404)["reason"] == tab.get("studies/team/study", 404)["reason"] == "NotFound"
    monkeypatch.setattr(limits, "BURST", 0)
    assert tab.get("me", 429)["reason"] == "TooMany"


class Printed:
    """A source with one run's output in these chunks."""

    def __init__(self, chunks):
        self.chunks, self.size = chunks, max((start + len(data) for start, data in chunks), default=0)

    def output(self, run, rank, start=0):
        return iter(self.chunks)

    def range(self, start, end=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(output, "RANGE_BYTES", 16)
            return output.read_range(self, None, 0, self.size, start, end)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("aé€𝄞\n", max_size=60), st.integers(1, 40))
def test_ranges_add_up_to_the_whole_output_in_both_directions(text, piece):
    data = text.encode()
    source = Printed([(start, data[start : start + piece]) for start in range(0, len(data), piece)])
    parts = [source.range(0)]
    while parts[-1].end < parts[-1].size:
        parts.append(source.range(parts[-1].end))
    assert "".join(part.text for part in parts) == text
    assert all(part.end - part.start <= 16 for part in parts)

    parts = [source.range(-16)]
    while start := parts[0].start:
        parts.insert(0, source.range(max(start - 16, 0), start))
    assert "".join(part.text for part in parts) == text


def test_a_range_marks_a_gap_and_goes_on_past_it():
    source = Printed([(0, b"first\n"), (1000, b"last\n")])
    assert source.range(6).text.endswith("]\nlast\n")
    assert "994 bytes are missing" in source.range(0).text
    assert source.range(100, 116).end == 116
