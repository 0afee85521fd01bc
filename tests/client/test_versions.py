"""The command warns about an operator of another release. A small server stands in for the API server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kubernetes.config import kube_config

from tunefork import __version__
from tunefork.client.remote import RemoteStudy
from tunefork.client.user_api import Refused

RESULTS = {"namespace": "tunefork", "service": "tunefork", "tokenSecret": "token"}
STUDY = {"metadata": {"name": "digits", "namespace": "team", "uid": "0a"}, "status": {"results": RESULTS}}


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Each answer's status and text, by the last part of its path."""
    answers = {
        "digits": (200, json.dumps(STUDY)),
        "token": (200, json.dumps({"data": {"token": "c2VjcmV0"}})),
        "0": (200, "entry"),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answers.get(self.path.rpartition("/")[2], (404, "404: Not Found"))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        config = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "kubeconfig"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield answers
        server.shutdown()


@pytest.mark.parametrize(
    ("served", "named"),
    [(__version__, None), (f"{__version__.rpartition('.')[0]}.99", None), ("99.0.0", "99.0.0"), (None, "0.1.0")],
)
def test_another_minor_version_gets_one_warning_and_the_log_is_still_read(answers, caplog, served, named):
    if served:
        answers["version"] = (200, served)
    study = RemoteStudy("digits", "team")
    assert list(study.entries()) == list(study.entries()) == [b"entry"]
    assert len(caplog.messages) == bool(named)
    assert not named or f"Tunefork {__version__}, but the cluster's operator is {named}." in caplog.text


def test_a_missing_service_is_not_mistaken_for_an_old_operator(answers, caplog):
    answers["version"] = (404, json.dumps({"message": 'services "tunefork" not found'}))
    with pytest.raises(Refused, match="services"):
        RemoteStudy("digits", "team").entries()
    assert caplog.messages == []
