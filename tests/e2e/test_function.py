import json

from tests.harness.team import RESTRICTED

SCRIPT = """
import json, sys, time, tunefork
from helpers.shapes import bowl

CENTRE, stopped = 2, []

def objective(trial):
    time.sleep(0.1)
    return bowl(trial["x"] - CENTRE)

def interrupt(study, trial):
    stopped.append(study)
    raise KeyboardInterrupt

def tune(**options):
    return tunefork.optimize(objective, {"x": {"float": {"low": -5, "high": 5}}}, **json.loads(sys.argv[1]), **options)

try:
    tune(n_trials=1000, callbacks=[interrupt])
except KeyboardInterrupt:
    while stopped[0].status().phase != "Suspended":
        time.sleep(0.2)
wanted = len(stopped[0].trials()) + 3
study = tune(n_trials=wanted)
print(json.dumps([study.name == stopped[0].name, wanted, study.rows()]))
"""


def test_a_function_and_its_modules_run_in_a_stock_image_and_go_on_after_an_interrupt(team, cluster, tmp_path):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers/shapes.py").write_text("def bowl(x):\n    return x * x\n")
    (tmp_path / "tune.py").write_text(SCRIPT)
    template = {"spec": RESTRICTED["pod"] | {"containers": [RESTRICTED["container"]]}}
    options = {"namespace": team.namespace, "image": cluster.python_image, "template": template}

    is_same, wanted, rows = json.loads(cluster.run("python", tmp_path / "tune.py", json.dumps(options)).stdout)

    assert is_same
    assert [(row["state"], row["versions"]) for row in rows] == [("Completed", "1")] * wanted
    assert all(row["values.value"] == (row["params.x"] - 2) * (row["params.x"] - 2) for row in rows)
