import json

import pytest

from tests.docs.pages import blocks
from tests.harness.team import RESTRICTED

DOCKERFILE = """
ARG BASE
FROM ${BASE}
RUN python3 -m venv /venv && /venv/bin/pip install --no-cache-dir optuna scikit-learn
ENV PATH=/venv/bin:$PATH
"""
# It follows the guide's script, whose study has run on this machine and is the warm start.
ON_THE_CLUSTER = """
import json, sys, time
began, earlier = time.monotonic(), study
study = tunefork.optuna.optimize(objective, n_trials=30, n_jobs=2, warm_start=earlier, **json.loads(sys.argv[1]))
print(f"30 trials took {time.monotonic() - began:.0f} s")
assert study.trials[0].params in [trial.params for trial in earlier.trials if trial.value == earlier.best_value]
assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
assert study.best_value == study.best_trial.intermediate_values[19] > 0.9
"""


@pytest.mark.extended
def test_the_guides_objective_is_pruned_in_pods_after_a_warm_start(team, cluster, tmp_path):
    (tmp_path / "Dockerfile").write_text(DOCKERFILE)
    script = blocks("how-to/from-optuna.md", "python")[0].replace("n_trials=30", f"n_trials=2, dir='{tmp_path}'")
    template = {"spec": RESTRICTED["pod"] | {"containers": [RESTRICTED["container"]]}}
    options = {"namespace": team.namespace, "image": cluster.build("optuna", tmp_path), "template": template}
    (tmp_path / "tune.py").write_text(script + ON_THE_CLUSTER)

    print(cluster.run("python", tmp_path / "tune.py", json.dumps(options)).stdout)
