"""Builders for Katib Experiments, and trainers written the way Katib expects."""

LR = {"name": "lr", "parameterType": "double", "feasibleSpace": {"min": "0.1", "max": "0.5"}}
# It keeps a total in its checkpoint, so a generation that started from the wrong one shows.
GENERATION = """
import pathlib, sys
saved = pathlib.Path(sys.argv[1], "total")
generation, total = map(float, saved.read_text().split()) if saved.exists() else (0, 0)
saved.write_text(f"{generation + 1} {total + float(sys.argv[2])}")
print(f"age={generation + 1}\\nval-acc={total + float(sys.argv[2])}\\nval-acc=0")
"""


def job(*command, image="trainer:1", pod=None, settings=None, **container):
    trainer = {"name": "main", "image": image, "command": list(command), **container}
    template = {"spec": {"restartPolicy": "Never", "containers": [trainer], **(pod or {})}}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template, **(settings or {})}}


def algorithm(name, **settings):
    listed = [{"name": key, "value": str(value)} for key, value in settings.items()]
    return {"algorithmName": name, "algorithmSettings": listed}


def objective(**fields):
    return {"type": "maximize", "objectiveMetricName": "val-acc", **fields}


def file_collector(*patterns, **path):
    return {"collector": {"kind": "File"}, "source": {"fileSystemPath": path, "filter": {"metricsFormat": patterns}}}


def experiment(trial=None, parameters=(LR,), references=None, template=None, **spec):
    """Each parameter is `${trialParameters.NAME}`, and so is each of the further `references`."""
    named = {each["name"]: each["name"] for each in parameters} | (references or {})
    trial_template = {
        "primaryContainerName": "main",
        "trialParameters": [{"name": name, "reference": reference} for name, reference in named.items()],
        "trialSpec": trial or job("train", "--lr=${trialParameters.lr}"),
    }
    defaults = {"objective": objective(), "algorithm": algorithm("random"), "maxTrialCount": 2}
    return {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": "old"},
        "spec": defaults | {"parameters": list(parameters), "trialTemplate": trial_template | (template or {})} | spec,
    }
