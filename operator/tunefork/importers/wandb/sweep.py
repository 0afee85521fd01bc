"""The fields of a W&B sweep, with W&B's defaults."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tunefork.spec.model import Count, Model, Number


class _Model(Model):
    model_config = ConfigDict(alias_generator=str, coerce_numbers_to_str=True)


class Metric(_Model):
    name: str
    goal: Literal["minimize", "maximize"] = "minimize"
    target: Number | None = None


class EarlyTerminate(_Model):
    type: Literal["hyperband"]
    min_iter: Count | None = None
    max_iter: Count | None = None
    s: Annotated[int, Field(ge=1, le=100)] | None = None
    eta: Annotated[Number, Field(gt=1, le=100)] = 3
    strict: bool = False


class Distribution(_Model):
    """One parameter. `value` and `parameters` are read before this, since a null would be dropped here."""

    distribution: str | None = None
    values: Annotated[list[Any], Field(min_length=1)] | None = None
    probabilities: list[Annotated[Number, Field(ge=0)]] | None = None
    min: Number | None = None
    max: Number | None = None
    q: Annotated[Number, Field(gt=0)] = 1
    mu: Number = 0
    sigma: Annotated[Number, Field(ge=0)] = 1
    a: Annotated[Number, Field(gt=0)] = 1
    b: Annotated[Number, Field(gt=0)] = 1


class Sweep(_Model):
    name: str | None = None
    description: str | None = None
    project: str | None = None
    entity: str | None = None
    program: str | None = None
    command: list[str | bool] | None = None
    docker_image_uri: str | None = None
    method: Literal["grid", "random", "bayes", "custom"] = "custom"
    # These three are parsed on their own, so that a key that is dropped can be named.
    metric: dict[Any, Any] | None = None
    metrics: list[dict[Any, Any]] = []
    early_terminate: dict[Any, Any] | None = None
    parameters: Annotated[dict[str, Any], Field(min_length=1)]
    run_cap: Count | None = None
