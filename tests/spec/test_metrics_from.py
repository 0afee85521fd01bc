import pytest

from tests.studies import spec_of, template
from tunefork.errors import SpecError


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"patterns": ["a(b)", "(?<=loss )(.*)"]}, r"patterns\[1\]: is not an RE2 expression: .*\(\?<="),
        ({"patterns": [r"loss \S+"]}, "has no group"),
        ({"patterns": ["(?P<loss>a)|(?P<loss>b)"]}, "two groups named loss"),
        ({"patterns": ["(?P<los>.*)"]}, "no group is named loss; did you mean 'los'"),
        ({"file": "${params.x}.log"}, r"file: only \$\{study.name\}, \$\{trial.number\}, \$\{trial.seed\}, "),
        ({"file": "logs/"}, "should be the path of a file"),
        ({"file": "/dev/stdout"}, "leave it out"),
        ({"tensorboard": "gs://bucket/logs"}, "should be the path of a folder"),
        ({"tensorboard": "logs", "file": "log"}, "cannot be used with `file`"),
        ({"tensorboard": "${trial.dir}"}, "tensorboard: the trainer is never given"),
    ],
)
def test_a_source_that_could_not_be_read_is_refused(source, message):
    with pytest.raises(SpecError, match=message):
        spec_of(metricsFrom=source)


def test_parallel_pods_may_not_share_a_file_on_a_claim():
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "own", "mountPath": "/data/own"}]
    pod = template("train", workingDir="/data", volumeMounts=mounts)
    pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {}}, {"name": "own", "emptyDir": {}}]
    for file in ("own/log", "/var/log/metrics", "${trial.number}/log"):
        spec_of(template=pod, parallelism=2, metricsFrom={"file": file})
    with pytest.raises(SpecError, match=r"on the volume data; put \$\{trial.number\}"):
        spec_of(template=pod, parallelism=2, metricsFrom={"file": "log"})
    with pytest.raises(SpecError, match=r"put \$\{trial.seed\}"):
        spec_of(template=pod, parallelism=2, seeds=2, metricsFrom={"file": "${trial.number}"})
    for folder, shared in {".": "everywhere", "own": "locally", "${trial.number}": "nowhere"}.items():
        spec = spec_of(template=pod, parallelism=2, metricsFrom={"tensorboard": folder})
        assert spec.metrics_from.sharing(spec) == shared
