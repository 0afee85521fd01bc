"""`helm test`: runs a Study of two trials through the API server, the operator, Redis and real Pods."""

import contextlib
import secrets
import sys
import time

from tunefork.client.user_api import Refused, UserApi
from tunefork.operator.resources import names
from tunefork.operator.resources.manifests import RESTRICTED, SMALL
from tunefork.operator.resources.names import Json
from tunefork.spec.study import API_VERSION

PATIENCE = 240


def study(name: str, image: str, pull_policy: str) -> Json:
    trainer = {"name": "train", "image": image, "imagePullPolicy": pull_policy, "command": ["echo", "loss=${params.x}"]}
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": [{"name": "x", "choice": [2, 1]}],
        "sampler": {"grid": {}},
        "reusePods": True,
        "template": {"spec": {"containers": [trainer | {"securityContext": RESTRICTED, "resources": SMALL}]}},
    }
    return {"apiVersion": API_VERSION, "kind": "Study", "metadata": {"name": name}, "spec": spec}


def passes(namespace: str, image: str, pull_policy: str) -> bool:
    api, name, said = UserApi(), f"tunefork-test-{secrets.token_hex(3)}", ""
    path, deadline = names.study_path(namespace, name), time.monotonic() + PATIENCE
    api.json("POST", names.study_path(namespace, ""), study(name, image, pull_policy))
    try:
        while True:
            status = api.json("GET", path).get("status", {})
            if (line := f"{status.get('phase', 'Not seen by the operator yet')}: {status.get('message', '')}") != said:
                print(said := line)
            if status.get("phase") in ("Succeeded", "Failed") or time.monotonic() > deadline:
                return (status.get("phase"), status.get("bestValue")) == ("Succeeded", 1)
            time.sleep(0.3)
    finally:
        with contextlib.suppress(Refused):
            api.json("DELETE", path)


if __name__ == "__main__":
    sys.exit(not passes(*sys.argv[1:]))
