"""The live page, and who may read it."""

import json
import shutil
import signal
import subprocess
import sys
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from tests.web.studies import crash, study
from tunefork.client.local import LocalStudy
from tunefork.web.server import Followed


@pytest.fixture
def address(tmp_path):
    command = [sys.executable, "-m", "tunefork.cli", "ui", "--dir", tmp_path / ".tunefork", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["url"]
        server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def status(url, **headers):
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers)) as response:
            return response.status
    except HTTPError as error:
        return error.code


def test_the_list_leads_to_a_study_that_keeps_up_with_its_log(store, address, page, tmp_path):
    simulation = study(trials=8)
    store(simulation.log[:30])
    store(study(crash, name="broken").log, "broken")
    page.goto(address)
    expect(page.locator("tbody .badge")).to_have_text(["Failed", "Stopped"])
    page.get_by_role("link", name="study").click()
    expect(page.locator("header .badge")).to_have_text("Stopped")
    page.get_by_role("searchbox").fill("0")
    page.locator("tr.opens").click()
    expect(page.locator(".history li").last).to_contain_text("started")

    store(simulation.log[30:])
    expect(page.locator("header .badge")).to_have_text("Succeeded")
    expect(page.locator(".history li").last).to_contain_text("completed at epoch 9")
    expect(page.locator("tr.opens")).to_have_count(1)

    shutil.rmtree(tmp_path / ".tunefork/study")
    expect(page.get_by_role("alert", include_hidden=True)).to_contain_text("no study named 'study'")


def test_only_the_printed_address_on_a_local_name_is_answered(store, address, tunefork):
    store(study(trials=1).log)
    parts = urlsplit(address)
    assert parts.hostname == "127.0.0.1"
    assert status(f"{address}studies/study") == status(address, Host="localhost:9000") == 200
    assert status(f"{address}studies/study", Host=f"example.com:{parts.port}") == 403
    assert {status(f"http://{parts.netloc}/{path}") for path in ("", "guess/", "guess/studies/study")} == {403}
    assert "give another --port" in tunefork("ui", "--port", str(parts.port), code=1)
    assert "did you mean 'study'" in tunefork("ui", "stody", "--dir", ".tunefork", code=1)


def test_a_refresh_reads_only_what_is_new(store, tmp_path):
    class Counting(LocalStudy):
        fetched = 0

        def entries(self, start=0):
            for entry in super().entries(start):
                self.fetched += 1
                yield entry

    log, source = study(trials=8).log, Counting(tmp_path / ".tunefork", "study")
    store(log[:-3])
    followed = Followed(source)
    version = followed.page("")["version"]
    source.fetched = 0
    assert followed.page(version) is None
    store(log[-3:])
    assert followed.page(version)["phase"] == "Succeeded"
    assert source.fetched < 10 < len(log)
