"""How long the shared page's server takes to answer, on the harness cluster. Prints a Markdown table.

Run it as `python -m benchmarks.shared_page`. It restarts the page, so that each first request finds nothing cached.
"""

import argparse
import asyncio
import json
import secrets
import time

from benchmarks.isolation import enter_harness
from benchmarks.overhead.places import kubectl
from benchmarks.overhead.release import mebibytes, redis_url
from benchmarks.year.finishing import finish_all
from benchmarks.year.install import Install
from benchmarks.year.studies import SMALL, PastStudy, Size
from tests.harness.release import NAMESPACE, PAGE
from tests.web.serving import Tab
from tunefork.client.user_api import UserApi

STEPS = 5


def restart_page() -> str:
    """Returns its address."""
    kubectl("rollout", "restart", PAGE, "-n", NAMESPACE)
    kubectl("rollout", "status", PAGE, "-n", NAMESPACE)
    pods = kubectl("get", "pods", "-n", NAMESPACE, "--selector=app.kubernetes.io/component=web", "-o", "json")
    return f"http://{json.loads(pods)['items'][0]['status']['podIP']}:8080/"


def timed(tab: Tab, label: str, path: str) -> dict:
    began = time.monotonic()
    response = tab.send("GET", f"api/{path}")
    seconds = time.monotonic() - began
    assert response.status == 200, response.data
    print(f"| {label} | {seconds:.2f} s | {int(response.headers['Content-Length']) / 1000:,.1f} kB |", flush=True)
    return response.json()


def measure(home: str, studies: list[PastStudy]) -> None:
    address, large = restart_page(), studies[0]
    member, reader = (
        Tab(address).sign_in(kubectl("create", "token", user, "-n", home)) for user in ("member", "reader")
    )
    print("| Request | Time | Size |\n|---|---|---|")
    timed(member, "The list, for a user with one namespace", "studies")
    listed = timed(reader, f"The list of {len(studies):,} studies, with nothing cached", "studies")
    assert len(listed["studies"]) >= len(studies)
    timed(reader, "The same, cached", "studies")
    timed(reader, "An update of it", f"studies?since={listed['cursor']}")
    path = f"studies/{large.namespace}/{large.name}"
    data = timed(member, f"A study of {large.size.trials:,} trials, with nothing cached", path)["data"]
    assert len(data["trials"]) == large.size.trials
    timed(member, "The same, cached", path)
    timed(member, "An update of it", f"{path}?since={data['cursor']}")
    timed(member, "Its first trial's details, which read the whole log", f"{path}/trials/0")
    print(f"\nThe page's memory peaked at {mebibytes(PAGE, 'VmHWM'):.0f} MiB.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shared_page", description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=20_000, help="in the largest study")
    parser.add_argument("--namespaces", type=int, default=30)
    options = parser.parse_args()
    enter_harness()

    prefix, api = f"page-{secrets.token_hex(2)}", UserApi()
    namespaces = [f"{prefix}-{number}" for number in range(options.namespaces)]
    studies = [
        PastStudy(namespaces[n % len(namespaces)], f"study-{n}", SMALL if n else Size(options.trials, STEPS), 0)
        for n in range(options.studies)
    ]
    home = namespaces[0]
    try:
        for name in namespaces:
            api.json("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for user in ("member", "reader"):
            kubectl("create", "serviceaccount", user, "-n", home)
        kubectl("create", "rolebinding", "member", "--clusterrole=edit", f"--serviceaccount={home}:member", "-n", home)
        kubectl("create", "clusterrolebinding", prefix, "--clusterrole=view", f"--serviceaccount={home}:reader")
        asyncio.run(finish_all(redis_url(), Install().redis_password, studies))
        measure(home, studies)
    finally:
        kubectl("delete", "clusterrolebinding", prefix, "--ignore-not-found")
        kubectl("delete", "namespace", *namespaces, "--wait=false", "--ignore-not-found")


if __name__ == "__main__":
    main()
