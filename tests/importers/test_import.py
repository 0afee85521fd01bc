"""What an Experiment becomes, what is said about it, and what is refused."""

import subprocess
import sys

import pytest
import yaml

from tests.importers.experiments import LR, algorithm, experiment, file_collector, job, objective
from tunefork.errors import SpecError
from tunefork.spec.kubectl_yaml import parse_documents, to_yaml
from tunefork_sidecar.output import OutputParser


def parameter(kind, name="p", **space):
    return {"name": name, "parameterType": kind, "feasibleSpace": space}


def trainer_of(spec):
    return spec["template"]["spec"]["containers"][0]


def test_katibs_defaults_are_written_out(imported):
    spec, _ = imported(experiment(objective=objective(goal=0.9), maxFailedTrialCount=0))
    assert spec["objectives"] == [{"metric": "val-acc", "direction": "maximize", "score": "best", "target": 0.9}]
    assert (spec["parallelism"], spec["budget"]) == (3, {"trials": 2, "failures": 1})
    assert spec["template"]["spec"]["automountServiceAccountToken"] is True
    assert trainer_of(spec)["volumeMounts"][0]["mountPath"] == "/var/log/katib"


@pytest.mark.parametrize(
    ("given", "search", "expected", "note"),
    [
        (parameter("int", min="8", max="64", step="8"), "tpe", {"int": {"low": 8, "high": 64, "step": 8}}, ""),
        (parameter("int", min="1", max="9", step="2"), "tpe", {"int": {"low": 1, "high": 9, "step": 2}}, "multiple"),
        (
            parameter("double", min="1e-5", max="1", distribution="logNormal"),
            "random",
            {"float": {"low": 1e-5, "high": 1, "log": True}},
            "logNormal becomes logUniform",
        ),
        (
            parameter("double", min="0.5", max="2", step="0.5"),
            "bayesianoptimization",
            {"float": {"low": 0.5, "high": 2, "log": True}},
            "log scale",
        ),
        (parameter("discrete", list=["1.0", "1e-4", "08", 7]), "sobol", {"choice": ["1.0", "1e-4", "08", "7"]}, ""),
        (parameter("categorical", "--p", list=["y", "no", ""]), "cmaes", {"choice": ["y", "no", ""]}, "now named p"),
    ],
)
def test_a_space_keeps_its_values_through_yaml(imported, given, search, expected, note):
    spec, notes = imported(experiment(parameters=[LR, given], algorithm=algorithm(search)))
    assert parse_documents(to_yaml(spec).encode(), "")[0]["parameters"][1] == {"name": "p", **expected}
    assert note in notes if note else "parameters[p]" not in notes


def test_settings_are_converted_or_named(imported):
    search = algorithm("tpe", n_startup_trials=4, random_state=7, prior_weight=2)
    spec, notes = imported(experiment(algorithm=search, earlyStopping=algorithm("medianstop", min_trials_required=2)))
    assert (spec["sampler"], spec["seed"]) == ({"tpe": {"startupTrials": 4}}, 7)
    assert spec["scheduler"] == {"median": {"minTrials": 2, "minSteps": 4}}
    assert "prior_weight=2 is not supported" in notes


def test_hyperbands_budget_leaves_the_search_and_is_passed_in_full(imported):
    given = experiment(
        job("train", "${trialParameters.lr}", "${trialParameters.epochs}"),
        [LR, parameter("int", "epochs", min="1", max="1")],
        algorithm=algorithm("hyperband", resource_name="epochs", r_l=9),
        maxTrialCount=100,
    )
    spec, notes = imported(given)
    assert [each["name"] for each in spec["parameters"]] == ["lr"]
    assert trainer_of(spec)["command"] == ["sh", "-c", "train ${params.lr} 9"]
    assert spec["scheduler"] == {"hyperband": {"reduction": 3, "minSteps": 1}}
    assert (spec["resource"]["max"], spec["budget"]["trials"]) == (9, 9 + 5 + 3)
    assert "one report of the objective for each unit of epochs" in notes


@pytest.mark.parametrize(
    ("trial", "command"),
    [
        (job("a", "-b c", args=["$$HOME", "$$(x)"]), ["sh", "-c", "a -b c $HOME $$(x)"]),
        (job("bash", "-c", args=["a |", "b"]), ["bash", "-c", "a | b"]),
    ],
)
def test_the_joined_command_goes_to_a_shell(imported, trial, command):
    trainer = trainer_of(imported(experiment(trial))[0])
    assert (trainer["command"], trainer.get("args")) == (command, None)


@pytest.mark.parametrize(
    "words",
    [
        ["/bin/bash", "-c", "printf %s- a 'b c'"],
        ["/bin/sh", "-c", "printf", "%s-", "a", "'b c'"],
        ["bash", "-lc", "true\nprintf %s- a 'b c'\n"],
        ["bash", "-ce", "printf %s- a 'b c'"],
        ["bash", "--norc", "-euo", "pipefail", "-c", "--", "printf %s- a 'b c'"],
        ["sh", "-c", "-e", "printf %s- a 'b c'"],
        ["/bin/bash -c", "printf %s- a 'b c'"],
        ["/usr/bin/env", "X=a", "bash", "-c", "printf %s- $X 'b c'"],
        ["cd / &&", "X=a", "bash", "-c", "printf %s- $X 'b c'"],
        ["/bin/bash", "-c", 'printf %s- "$@"', "--", "a", "b c"],
        ["/bin/bash", "-c", "\"printf %s- a 'b c'\""],
        ["/bin/bash -c \"printf %s- a 'b c'\""],
        [sys.executable, "-u", "-c", "import sys; print(*sys.argv[1:], sep='-', end='-')", "a", "b c"],
    ],
)
def test_a_script_runs_whole_however_its_shell_is_spelt(imported, words):
    command = trainer_of(imported(experiment(job(words[0], args=words[1:])))[0])["command"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.endswith("a-b c-")


@pytest.mark.parametrize("text", ["bash train.sh -c a.yaml b", "python train.py --shell bash -c a.yaml b"])
def test_a_programs_own_c_flag_is_no_script(imported, text):
    spec, notes = imported(experiment(job(*text.split())))
    assert trainer_of(spec)["command"] == ["sh", "-c", text]
    assert "stays one argument" not in notes


def test_facts_about_the_trial_are_filled_in(imported):
    facts = {"name": "${trialSpec.Name}", "space": "${trialSpec.Namespace}", "team": "${trialSpec.Labels[team]}"}
    trial = job("${trialParameters.name}", "${trialParameters.space}", image="${trialParameters.team}/trainer")
    spec, _ = imported(experiment(trial | {"metadata": {"labels": {"team": "vision"}}}, references=facts))
    trainer = trainer_of(spec)
    assert (trainer["command"][2], trainer["image"]) == ("old-${trial.number} $(TUNEFORK_NAMESPACE)", "vision/trainer")
    assert trainer["env"][0]["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.namespace"}}
    assert spec["template"]["metadata"]["labels"] == {"team": "vision"}


@pytest.mark.parametrize(
    ("collector", "text"),
    [
        ({}, "val-acc: 9\nbest-val-acc=9\nbest val-acc = .5,loss=2e0\nval-acc=nan"),
        (file_collector(format="JSON"), '{"val-acc": "0.5", "step": "7", "loss": 2}'),
        (file_collector(r"{(?P<key>[\w-]+) is ((\d+)(\.\d+)?)}"), "val-acc=9 {val-acc is 0.5} {loss is 2}"),
    ],
)
def test_only_what_katib_would_read_is_read(imported, collector, text):
    spec, _ = imported(experiment(objective=objective(additionalMetricNames=["loss"]), metricsCollectorSpec=collector))
    assert spec["metricsFrom"].get("file") == ("/var/log/katib/metrics.log" if collector else None)
    parser = OutputParser(["val-acc"], [], None, spec["metricsFrom"]["patterns"])
    assert [report.metrics for report in parser.feed(1, text.encode() + b"\n")] == [{"val-acc": 0.5, "loss": 2}]


@pytest.mark.parametrize(
    ("source", "metric", "mounted", "read"),
    [
        ({}, "accuracy", "/var/log/katib/tfevent", "/var/log/katib/tfevent/"),
        ({"fileSystemPath": {"path": "/logs/test", "kind": "Directory"}}, "accuracy", "/logs/test", "/logs/test"),
        ({"fileSystemPath": {"path": "/logs/test", "kind": "Directory"}}, "test/accuracy", "/logs/test", "/logs"),
    ],
)
def test_event_files_are_read_from_the_collectors_folder(imported, source, metric, mounted, read):
    collector = {"collector": {"kind": "TensorFlowEvent"}, "source": source}
    spec, _ = imported(experiment(objective=objective(objectiveMetricName=metric), metricsCollectorSpec=collector))
    assert (trainer_of(spec)["volumeMounts"][0]["mountPath"], spec["metricsFrom"]) == (mounted, {"tensorboard": read})


def test_an_export_with_its_config_map_converts_like_the_original(imported):
    source = {"configMapName": "jobs", "configMapNamespace": "kubeflow", "templatePath": "job.yaml"}
    exported = experiment(template={"trialSpec": None, "configMap": source}) | {"status": {"trials": 2}}
    exported["metadata"] |= {"uid": "1", "resourceVersion": "2", "finalizers": ["update-prometheus-metrics"]}
    with pytest.raises(SpecError, match="add the ConfigMap jobs"):
        imported(exported)
    text = yaml.dump(experiment()["spec"]["trialTemplate"]["trialSpec"])
    config_map = {"kind": "ConfigMap", "metadata": {"name": "jobs"}, "data": {"job.yaml": text}}
    spec, notes = imported({"kind": "List", "items": [exported]}, config_map)
    assert spec == imported(experiment())[0]
    assert "trials so far are not imported" in notes


def test_every_setting_of_the_job_is_kept_or_named(imported):
    trial = job("train", settings={"activeDeadlineSeconds": 90, "podFailurePolicy": {}, "backoffLimit": 2})
    spec, notes = imported(experiment(trial, template={"retain": True, "successCondition": "x"}, resumePolicy="Never"))
    assert spec["trialTimeout"] == "90s"
    for name in ("podFailurePolicy", "backoffLimit", "retain", "successCondition", "resumePolicy"):
        assert name in notes


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (experiment(algorithm=algorithm("darts"), nasConfig={"operations": []}), r"architecture search \(darts\)"),
        (experiment({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}), "pytorchReplicaSpecs: is required"),
        (experiment(job("train", settings={"completions": 2})), "completions: 2 makes a multi-Pod job"),
        (experiment({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow"}), "is a workflow"),
        (experiment(metricsCollectorSpec={"collector": {"kind": "Custom"}}), "custom collector"),
        (experiment(metricsCollectorSpec=file_collector("acc (.*)")), "needs two groups"),
        (experiment(algorithm=algorithm("hyperbnd")), "did you mean 'hyperband'"),
        (experiment(algorithm=algorithm("tpe", random_state="x")), "random_state cannot be 'x'"),
        (experiment(algorithm=algorithm("grid")), "lr is a continuous range"),
        (experiment(objective=objective(metricStrategies=[{"name": "val-acc", "value": "min"}])), "worst report"),
        (experiment(job(args=["train"])), "entry point"),
        (experiment(job("train", image="x:${trialParameters.lr}")), "image: .* only in the trainer's command"),
        (experiment(job("${trialParameters.rate}")), r"command\[0\]: .* is unknown"),
        (experiment(job("train", volumeMounts=["data"])), "wrong shape"),
        (experiment(maxTrialCont=3), "maxTrialCont: unknown field"),
        (experiment(maxTrialCount=None), "would never end"),
        ({"kind": "Study"}, "holds no `kind: Experiment`"),
    ],
)
def test_what_cannot_run_is_refused_by_name(imported, given, message):
    with pytest.raises(SpecError, match=message):
        imported(given)
