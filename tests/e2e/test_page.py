import json

# The browser is outside the cluster's network, so this reads the page's data as its script does.
FETCH = """
import sys, urllib.request
for url in sys.argv[1:]:
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode())
"""


def test_report_and_ui_read_a_cluster_study(team, cluster):
    team.shell("seen", "echo training $1; echo loss=$1", "${params.x}", budget={"trials": 2}, parallelism=2)
    best = team.ended("seen")["best"]
    data = team.json("report", "seen")
    assert (data["phase"], data["front"]) == ("Succeeded", [best["number"]])
    assert f"training {best['params']['x']}" in data["details"][best["number"]]["output"]

    with cluster.popen("tunefork", "ui", "-n", team.namespace, "-o", "json") as server:
        try:
            url = json.loads(server.stdout.readline())["url"] + "api/studies"
            answers = cluster.run("python", "-c", FETCH, url, f"{url}/{team.namespace}/seen").stdout
        finally:
            server.terminate()
    listing, live = map(json.loads, answers.splitlines())
    [listed], live = listing["studies"], live["data"]
    assert (listed["name"], listed["phase"], live["trials"]) == ("seen", "Succeeded", data["trials"])
