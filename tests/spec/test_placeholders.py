import pytest

from tests.studies import manifest, spec_of, template
from tunefork.engine import events
from tunefork.engine.engine import Engine
from tunefork.engine.fold import replay
from tunefork.errors import SpecError
from tunefork.spec.manifest import parse_stored_manifest


def first_assignment(spec):
    entry = Engine.open("vision.v2", spec, 0).step(0)
    engine = Engine(replay([events.encode(entry)]))
    return engine.assignment(engine.state.runs[0])


def test_the_name_is_filled_in_wherever_placeholders_work():
    pod = template("train", "${study.name}", args=["--out=runs/${study.name}/${trial.number}"])
    pod["spec"]["containers"][0]["env"] = [{"name": "GROUP", "value": "${study.name}"}]
    job = first_assignment(spec_of(template=pod, metricsFrom={"file": "${study.name}/${trial.number}.log"}))
    assert job.argv == ["train", "vision.v2", "--out=runs/vision.v2/0"]
    assert (job.env, job.metrics_file) == ({"GROUP": "vision.v2"}, "vision.v2/0.log")


@pytest.mark.parametrize("text", ["${study.uid}", "${study.Name}", "${study.name }", "${study.name", "${study.}"])
def test_another_placeholder_of_the_study_is_refused(text):
    with pytest.raises(SpecError, match=r"containers\[0\].command\[1\]: unknown placeholder .* only \$\{study.name\}"):
        spec_of(template=template("train", f"--out={text}"))
    with pytest.raises(SpecError, match=r"metricsFrom\.file: only"):
        spec_of(metricsFrom={"file": f"{text}/log"})


def test_a_stored_study_with_another_placeholder_opens_and_passes_it_on():
    stored = parse_stored_manifest(manifest(template=template("train", "lr=${study.rate}")))
    assert first_assignment(stored.spec).argv == ["train", "lr=$${study.rate}"]
