"""The fields of a `kubeflow.org/v1beta1` Experiment, with Katib's defaults."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from tunefork.spec.model import Count, Model, Number


def _as_written(value: Any) -> Any:
    if isinstance(value, bool | float):
        raise ValueError(f"should be in quotes, since Katib passes it on as text, but is {value!r}")
    return str(value) if isinstance(value, int) else value


Text = Annotated[str, BeforeValidator(_as_written)]


class Setting(Model):
    name: str
    value: str | int | float


class Algorithm(Model):
    algorithm_name: str
    algorithm_settings: list[Setting] = []


class Strategy(Model):
    name: str
    value: Literal["min", "max", "latest"]


class Objective(Model):
    type: Literal["minimize", "maximize"]
    goal: Number | None = None
    objective_metric_name: str
    additional_metric_names: list[str] = []
    metric_strategies: list[Strategy] = []

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.objective_metric_name, *self.additional_metric_names]))

    @property
    def best(self) -> str:
        return self.type[:3]

    def strategy(self, metric: str) -> str:
        return next((each.value for each in self.metric_strategies if each.name == metric), self.best)


class FeasibleSpace(Model):
    min: Number | None = None
    max: Number | None = None
    step: Number | None = None
    values: Annotated[list[Text], Field(alias="list")] = []
    distribution: Literal["uniform", "logUniform", "normal", "logNormal", "unknown"] = "uniform"


class Parameter(Model):
    name: str
    parameter_type: Literal["double", "int", "discrete", "categorical"]
    feasible_space: FeasibleSpace


class FileSystemPath(Model):
    path: str = "/var/log/katib/metrics.log"
    kind: str = "File"
    format: Literal["TEXT", "JSON"] = "TEXT"


class Filter(Model):
    metrics_format: list[str] = []


class Source(Model):
    file_system_path: FileSystemPath | None = None
    filter: Filter = Filter()
    http_get: Any = None


class Collector(Model):
    kind: str = "StdOut"
    custom_collector: Any = None


class MetricsCollectorSpec(Model):
    source: Source = Source()
    collector: Collector = Collector()


class TrialParameter(Model):
    name: str
    reference: str
    description: str = ""


class ConfigMapSource(Model):
    config_map_name: str
    config_map_namespace: str = ""
    template_path: str


class TrialTemplate(Model):
    trial_spec: dict[str, Any] | None = None
    config_map: ConfigMapSource | None = None
    trial_parameters: list[TrialParameter] = []
    primary_container_name: str | None = None
    primary_pod_labels: dict[str, str] = {}
    success_condition: str | None = None
    failure_condition: str | None = None
    retain: bool = False


class ExperimentSpec(Model):
    objective: Objective
    algorithm: Algorithm
    parameters: Annotated[list[Parameter], Field(max_length=128)] = []
    trial_template: TrialTemplate
    early_stopping: Algorithm | None = None
    parallel_trial_count: Count = 3
    max_trial_count: Count | None = None
    max_failed_trial_count: Annotated[int, Field(ge=0)] | None = None
    metrics_collector_spec: MetricsCollectorSpec = MetricsCollectorSpec()
    resume_policy: Literal["Never", "LongRunning", "FromVolume"] | None = None
    nas_config: Any = None


class Metadata(Model):
    """The metadata that a user writes. The fields that the API server adds are ignored."""

    name: str = ""
    namespace: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _written_part(cls, given: Any) -> Any:
        return {key: given.get(key) for key in cls.model_fields} if isinstance(given, dict) else given


class Experiment(Model):
    api_version: Literal["kubeflow.org/v1beta1"]
    kind: Literal["Experiment"]
    metadata: Metadata
    spec: ExperimentSpec
    status: Any = None
