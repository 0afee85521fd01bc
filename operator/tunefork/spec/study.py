"""The Study. Each field's docstring becomes its text in `kubectl explain`."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from tunefork.spec import model
from tunefork.spec import template as templates
from tunefork.spec.actions import Action
from tunefork.spec.changes import Changes
from tunefork.spec.code_space import CodeSpace
from tunefork.spec.gpus import count_gpus, gpu_request
from tunefork.spec.metrics_from import MetricsFrom
from tunefork.spec.model import UNTYPED, Count, Duration, FieldError, Model, Number
from tunefork.spec.parameters import FiniteNumber, Parameter
from tunefork.spec.space import Space, build_space
from tunefork.spec.values import ChoiceValue
from tunefork_sidecar.wire import MAX_PARAMETERS, Bound

GROUP = "tunefork.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

# A Study must stay small enough for Kubernetes.
MAX_GIVEN_TRIALS = 500

Metric = Annotated[str, Field(min_length=1, max_length=128)]
ModuleName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$", max_length=128)]
NAME_PATTERN = r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"
DIGEST_PATTERN = "[0-9a-f]{64}"
_BUCKET_URI = re.compile(r"s3://[A-Za-z0-9][\w.-]*(/(?!\.\.?(/|$))[\w.=+@-]+)*/?", re.ASCII)


def short_digest(digest: str) -> str:
    return digest[:12]


def one_algorithm(given: Any) -> dict[str, Any]:
    """Checks the shape `{name: {options}}`."""
    if isinstance(given, str):
        raise ValueError(f"should be a name with its options; write {{{given}: {{}}}}")
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError("should name exactly one algorithm, like {name: {}}")
    ((name, options),) = given.items()
    if not isinstance(options, dict):
        raise ValueError(f"{name} needs its options as a mapping, even if empty; write {{{name}: {{}}}}")
    return {name: options}


Algorithm = Annotated[dict[str, Any], BeforeValidator(one_algorithm)]


class Objective(Model):
    """A metric to optimise."""

    metric: Metric
    """The name under which the trainer prints or reports it."""
    direction: Literal["minimize", "maximize"]
    """Whether lower or higher is better."""
    target: Number | None = None
    """End the study once the best trial's score is at least this good."""
    score: Literal["last", "best", "mean"] = "last"
    """How a trial's steps become its score: the last value, the best, or their mean. The trial's other metrics and its
    checkpoint come from the same step."""

    @property
    def sign(self) -> int:
        """Multiplying by this turns a value into a loss, for which lower is better."""
        return 1 if self.direction == "minimize" else -1


class Constraint(Model):
    """A bound on a reported metric. A trial that breaks it cannot be the best trial, and is never forked."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 2})

    metric: Metric
    """The name under which the trainer prints or reports it."""
    min: Number | None = None
    """The lowest value allowed."""
    max: Number | None = None
    """The highest value allowed."""

    @model_validator(mode="after")
    def _bounds_something(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise FieldError("min", f"{self.min} is above max ({self.max}); swap them")
        return self


class Resource(Model):
    """What a step counts, and where a full training ends."""

    unit: Metric = "step"
    """The name of a step, such as epoch. A printed line that contains it, such as epoch=3, sets the step."""
    max: Count | None = None
    """The last step of a full training. It can be raised at any time. Trials that ran under a lower value are then
    marked, and rank behind those that finish under the new one."""


class Budget(Model):
    """When the study ends: at the first limit that it reaches. Raise a limit to continue the study."""

    trials: Count | None = None
    """How many trials to create, including forks."""
    steps: Count | None = None
    """How many steps to train in total, including steps that are repeated after an eviction."""
    duration: Duration | None = None
    """How long to run, such as 90m. It counts from the start of the first trial, but not while the study is
    suspended."""
    gpu_hours: Annotated[float, Field(gt=0)] | None = None
    """How many GPU hours to use. A Pod that asks for no GPU counts as one GPU. If its resources do not show the
    count, as with a DRA claim, state it in the template's annotation tunefork.dev/gpus."""
    failures: Count | None = None
    """Fail the study when this many trials have failed. If unset, it fails after a few failures in a row."""
    finish_trials: bool = False
    """When steps, duration or gpuHours is spent, let the running trials go on to their end. They then use more than
    the budget."""


class Checkpoints(Model):
    """Where checkpoints are stored. Give one of size, claimName and uri. A local run uses a folder in place of a
    claim."""

    model_config = model.with_rule(
        "[has(self.size), has(self.claimName), has(self.uri)].exists_one(given, given)",
        "give one of size, claimName and uri",
    )

    size: Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)?([MGTP]i?)$", max_length=16)] | None = None
    """Create a PersistentVolumeClaim of this size, such as 20Gi."""
    claim_name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$", max_length=253)] | None = None
    """Use this existing PersistentVolumeClaim. The study uses only its own folder on it."""
    uri: Annotated[str, Field(max_length=512)] | None = None
    """Use an object store that speaks the S3 protocol, such as s3://bucket/prefix. The study uses only its own folder
    under that prefix."""
    secret_name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$", max_length=253)] | None = None
    """The Secret with the object store's AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and if needed AWS_REGION and
    AWS_ENDPOINT_URL. If unset, the identity of the template's service account is used. A local run reads its own
    environment."""
    storage_class_name: Annotated[str, Field(max_length=253)] | None = None
    """The storage class of the new claim. If unset, the cluster's default is used."""
    access_mode: Literal["ReadWriteOnce", "ReadWriteMany"] = "ReadWriteOnce"
    """The access mode of the new claim. A ReadWriteMany claim is mounted in each trial. A ReadWriteOnce one is
    served to the trials by one small Pod."""
    interval: Duration = "10m"
    """Save a checkpoint at the first report this long after the last one. It limits the work that is lost with a
    node."""
    delete_with_study: bool = False
    """Delete the new claim, and the best model on it, when the Study is deleted."""

    @model_validator(mode="after")
    def _names_one_store(self) -> Self:
        if [self.size, self.claim_name, self.uri].count(None) != 2:
            raise ValueError("give one of size, such as 20Gi, claimName, and uri, such as s3://bucket/prefix")
        if not self.size and (self.delete_with_study or self.storage_class_name):
            raise ValueError("deleteWithStudy and storageClassName can be used only with size")
        if self.uri is not None and not _BUCKET_URI.fullmatch(self.uri):
            raise FieldError(
                "uri",
                f"should be like s3://bucket/prefix, but is {self.uri!r}. For another provider, keep s3:// and give "
                "its address as AWS_ENDPOINT_URL",
            )
        if self.secret_name and not self.uri:
            raise FieldError("secretName", "can be used only with uri")
        return self


class EarlierTrial(Model):
    """A trial that was completed elsewhere."""

    params: dict[str, ChoiceValue]
    """Its parameters."""
    values: dict[str, FiniteNumber]
    """Its metrics, which include each objective."""


class WarmStart(Model):
    """Earlier trials to learn from. Give one of study and trials."""

    model_config = model.with_rule("has(self.study) != has(self.trials)", "give one of study and trials")

    study: Annotated[str, Field(pattern=NAME_PATTERN, max_length=63)] | None = None
    """The name of an earlier study, in the same namespace or the same local folder."""
    trials: Annotated[list[EarlierTrial], Field(min_length=1, max_length=MAX_GIVEN_TRIALS)] | None = None
    """The results of trials that ran elsewhere, such as under another tuner."""
    rerun: Annotated[int, Field(ge=0, le=100)] = 1
    """How many of its best points to run again before any new ones."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.study is None) == (self.trials is None):
            raise ValueError("give one of study, an earlier study's name, and trials, a list of results")
        return self


class StudySpec(Model):
    """What to tune, how, and for how long."""

    objectives: Annotated[list[Objective], Field(min_length=1, max_length=8)]
    """The metrics to optimise. With several, the result is a Pareto front."""
    parameters: Annotated[list[Parameter], Field(max_length=MAX_PARAMETERS)] = []
    """The hyperparameters to tune. They can be edited at any time, and the study keeps its trials. Leave out those
    that the trainer asks for with suggest_float, suggest_int or suggest_categorical."""
    space_in_code: bool = False
    """Let enqueue and warmStart name parameters that are not declared, since the trainer asks for them in code. With
    no parameters, they always may."""
    constraints: Annotated[list[Constraint], Field(max_length=16)] = []
    """Bounds on reported metrics, which the best trial must meet."""
    resource: Resource | None = None
    """What a step counts, and where training ends. A program that reports only once does not need it."""
    budget: Budget = Budget()
    """When the study ends. It can be edited at any time."""
    parallelism: Annotated[Count, Field(le=1000)] = 1
    """How many trials run at once. It can be edited at any time."""
    nodes: Annotated[Count, Field(le=128)] = 1
    """How many Pods make one trial. Each gets MASTER_ADDR, MASTER_PORT, NODE_RANK and torchrun's PET_ variables. A
    local run starts that many copies of the command."""
    seed: Annotated[int, Field(ge=0, le=2**53)] = 0
    """Seeds the sampler, the scheduler and each ${trial.seed}."""
    sampler: Algorithm = {"random": {}}
    """The algorithm that chooses each new trial's parameters: one name with its options, such as {tpe: {}}."""
    scheduler: Algorithm = {"nop": {}}
    """The algorithm that prunes, pauses or forks running trials: one name with its options, such as {asha: {}}."""
    checkpoints: Checkpoints | None = None
    """Where checkpoints are stored. Pausing, forking, and resuming after an eviction all need it."""
    reuse_pods: bool = False
    """Run one trial after another in the same Pod, so that it is scheduled only once. The next trial sees the files
    that a trial leaves."""
    preload: Annotated[list[ModuleName], Field(max_length=32)] = []
    """Python modules that are imported before a trial's turn comes, such as [torch, transformers]. Each trial is then
    forked from a process that has them. Pods are reused for this, even without reusePods."""
    seeds: Annotated[Count, Field(le=100)] = 1
    """Run each trial with this many seeds, each in its own Pod, and compare trials by the aggregate."""
    seed_aggregate: Literal["mean", "median", "iqm"] = "mean"
    """How the seeds' values are combined at each step. iqm is the interquartile mean."""
    confirm_top: Annotated[int, Field(ge=0, le=100)] = 0
    """When budget.trials is spent, run this many of the best trials again with new seeds. Those runs decide the best
    trial."""
    enqueue: Annotated[list[dict[str, ChoiceValue]], Field(max_length=1000)] = []
    """Points to try before any sampled one. More can be added at any time."""
    warm_start: WarmStart | None = None
    """Earlier trials to learn from."""
    suspend: bool = False
    """Stop every Pod until this is false again. Trials that can save a checkpoint resume from it."""
    actions: Annotated[list[Action], Field(max_length=100, exclude=True)] = []
    """The requests of `tunefork stop`, `retry` and `enqueue`, which add and remove them. status.actions has the
    answers. A local run ignores this field."""
    trial_retries: Annotated[int, Field(ge=0, le=100)] = 2
    """How often a trial that crashes is resumed from its checkpoint before it counts as failed. One that has no
    checkpoint, runs out of memory, or crashes in the same way at the same step, fails at once."""
    trial_timeout: Duration | None = None
    """Fail a trial that has trained for this long, such as 2h. Waiting for a Pod does not count."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """On a cluster, delete the Study this many seconds after it has succeeded or failed."""
    metrics_from: MetricsFrom | None = None
    """Where and how to read the metrics of a trainer that does not use the trial client. If unset, they are read from
    its output."""
    template: Annotated[dict[str, Any], WithJsonSchema({"type": "object", **UNTYPED})] | None = None
    """The Pod template of a trial. The trainer's command, args and env values may use ${params.NAME}, ${flag.NAME},
    ${study.name}, ${trial.number}, ${trial.seed}, ${trial.dir} and ${trial.paramsFile}. A local run uses only the
    command, args and env."""
    trainer: Annotated[str, Field(max_length=63)] | None = None
    """The name of the container that trains. If unset, it is the first container."""
    code: Annotated[str, Field(pattern=f"^{DIGEST_PATTERN}$", max_length=64)] | None = None
    """The digest of the files that trials get as their working folder. `tunefork run -n` sets it, and sends those
    files. If unset, trials have only what the image holds. A local run ignores this field."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.metrics)) < len(self.metrics):
            raise FieldError("objectives", "each metric may be listed once")
        if self.resource and self.resource.unit in self.metrics:
            raise FieldError("resource.unit", f"{self.resource.unit!r} is also an objective's metric")
        if len(self.metrics) > 1 and self.has_open_bounds:
            raise FieldError("parameters", "an open bound needs one objective, to tell which trials are best")
        if self.confirm_top and (len(self.metrics) > 1 or self.budget.trials is None):
            raise FieldError("confirmTop", "needs one objective, and budget.trials to say when the search ends")
        limits = self.budget.trials, self.budget.steps, self.budget.duration, self.budget.gpu_hours
        if not (any(limits) or self.has_target or "grid" in self.sampler):
            raise FieldError("budget", "give trials, steps, duration or gpuHours, or the study would never end")
        space = self.space
        for index, point in enumerate(self.enqueue):
            try:
                space.check(point)
            except FieldError as error:
                advice = "change the enqueued point to fit the parameters, or remove it"
                raise FieldError(f"enqueue[{index}].{error.path}", f"{error}; {advice}") from None
        if self.template is not None:
            templates.check_trainer(self.trainer_container, space, self._trainer_path)
        if self.metrics_from:
            self.metrics_from.check_against(self)
        return self

    def check_submitted(self, current: StudySpec | None = None) -> None:
        """Checks the rules that a stored study is exempt from. For an edit of `current`, it checks what changed."""
        if self.template is None:
            return
        is_new, gpus = Changes(current, self).template, gpu_request(self.template)
        with model.as_spec_error("spec"):
            if is_new or (current and current.parameters != self.parameters):
                templates.check_flags(self.trainer_container, self.space, self._trainer_path)
            if is_new:
                templates.check_study_placeholders(self.trainer_container, self._trainer_path)
                gpus.check()
            if self.budget.gpu_hours and (is_new or not (current and current.budget.gpu_hours)):
                gpus.check_is_exact("budget.gpuHours")

    @cached_property
    def space(self) -> Space:
        declared = build_space(self.parameters)
        return CodeSpace(declared) if self.space_in_code or not self.parameters else declared

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        return tuple(objective.metric for objective in self.objectives)

    @cached_property
    def constrained(self) -> tuple[str, ...]:
        return tuple(constraint.metric for constraint in self.constraints)

    @cached_property
    def required_metrics(self) -> tuple[str, ...]:
        """The objectives, and then whatever else is constrained."""
        return tuple(dict.fromkeys([*self.metrics, *self.constrained]))

    @cached_property
    def bounds(self) -> list[Bound]:
        return [Bound(constraint.metric, constraint.min, constraint.max) for constraint in self.constraints]

    @cached_property
    def best_objective(self) -> Objective | None:
        """The objective that chooses the step of a trial's result: the first with `score: best`."""
        return next((objective for objective in self.objectives if objective.score == "best"), None)

    @cached_property
    def scores_best(self) -> bool:
        """Whether every objective has `score: best`, so that a trial that was stopped early still has a true score."""
        return all(objective.score == "best" for objective in self.objectives)

    @cached_property
    def mean_metrics(self) -> tuple[str, ...]:
        return tuple(objective.metric for objective in self.objectives if objective.score == "mean")

    @cached_property
    def last_step(self) -> int | None:
        return self.resource.max if self.resource else None

    @cached_property
    def requested_gpus(self) -> float:
        """The GPUs that one trial asks for, in all of its Pods."""
        return float(count_gpus(self.template) * self.nodes if self.template else 0)

    @cached_property
    def gpus(self) -> float:
        """What one running trial adds to `gpuHours` in an hour. A Pod with no GPU counts as one."""
        return self.requested_gpus or self.nodes

    @cached_property
    def has_target(self) -> bool:
        return any(objective.target is not None for objective in self.objectives)

    @cached_property
    def has_open_bounds(self) -> bool:
        return any(given.open for each in self.parameters if (given := each.float or each.int))

    @cached_property
    def unused_parameters(self) -> list[str]:
        """The parameters that no placeholder passes. Only a trainer that uses the trial client can see them."""
        return templates.unused_parameters(self.trainer_container, self.space) if self.template else []

    @property
    def reuses_workers(self) -> bool:
        """Whether a worker executes one run after another."""
        return self.reuse_pods or bool(self.preload)

    @cached_property
    def uses_trial_dir(self) -> bool:
        return self.template is not None and templates.uses_trial_dir(self.trainer_container)

    @property
    def function_digest(self) -> str | None:
        """Identifies the function, if the study tunes one."""
        env = (self.template and self.trainer_container.get("env")) or []
        return next((each.get("value") for each in env if each["name"] == templates.FUNCTION_VARIABLE), None)

    @property
    def unit(self) -> str:
        return self.resource.unit if self.resource else "step"

    @property
    def trainer_container(self) -> templates.Container:
        assert self.template is not None
        containers: list[templates.Container] = self.template["spec"]["containers"]
        return containers[templates.trainer_index(self.template, self.trainer)]

    @property
    def _trainer_path(self) -> str:
        assert self.template is not None
        return f"template.spec.containers[{templates.trainer_index(self.template, self.trainer)}]"

    @classmethod
    def from_log(cls, stored: dict[str, Any]) -> Self:
        """Reads the output of `to_json`, and ignores any field that a newer release has added."""
        return model.parse(cls, stored, "spec", ignore_unknown=True)

    def with_last_step(self, step: int) -> Self:
        return self.from_log(self.to_json() | {"resource": {"unit": self.unit, "max": step}})

    def with_space(self, space: Space) -> Self:
        """A copy for an algorithm, whose `space` also has the parameters that trials have discovered."""
        return self.model_copy(update={"space": space})

    def to_json(self) -> dict[str, Any]:
        """Defaults are written out, so that a stored study keeps its meaning if they change."""
        return dict(self.model_dump(mode="json", by_alias=True, exclude_none=True))
