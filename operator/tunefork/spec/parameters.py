"""The models of `spec.parameters`."""

from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from tunefork.spec.model import FieldError, Model, Number, Whole, with_rule
from tunefork.spec.values import ChoiceValue, as_text

MAX_CHOICES = 1000
# A parameter has fields named `float` and `int`, which hide the built-in names in its class.
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_.-]*$", max_length=63)]
FiniteNumber = Annotated[Number, Field(allow_inf_nan=False)]
Choices = Annotated[list[ChoiceValue], Field(min_length=1, max_length=MAX_CHOICES)]


class OpenBounds(Model):
    """Which bounds may grow when the best trials gather near them, and how far."""

    low: Number | None = None
    """The hard limit that `low` may fall to."""
    high: Number | None = None
    """The hard limit that `high` may rise to."""


class FloatRange(Model):
    """A range of real numbers."""

    low: Number
    """The smallest value."""
    high: Number
    """The largest value."""
    log: bool = False
    """Search on a logarithmic scale, as is usual for a learning rate. `low` must be above 0."""
    step: Number | None = None
    """Use only low, low + step, low + 2 step, and so on."""
    mutable: bool = True
    """Whether a fork may change it. Set false if a checkpoint would not load after a change."""
    open: OpenBounds | None = None
    """Lets a bound grow, up to a hard limit, when the best trials gather near it."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low > self.high:
            raise FieldError("low", f"{self.low} is above high ({self.high}); swap them")
        if self.high - self.low > 1e300:
            raise FieldError("high", "the range is wider than 1e300; narrow it")
        if self.log and self.low <= 0:
            raise FieldError("low", f"a log range must start above 0, not at {self.low}; raise it or drop log")
        if self.step is not None and self.step <= 0:
            raise FieldError("step", f"should be above 0, but is {self.step}")
        if self.step and self.low < self.high < self.low + self.step * (1 - 1e-9):
            raise FieldError("step", f"{self.step} is wider than the range, so only low would be tried")
        if self.open is not None:
            self._check_open(self.open)
        return self

    def _check_open(self, limits: OpenBounds) -> None:
        if limits.low is None and limits.high is None:
            raise FieldError("open", "give the hard limit of low, of high, or of both")
        if limits.low is not None and (limits.low >= self.low or (self.log and limits.low <= 0)):
            raise FieldError("open.low", f"should be below low ({self.low}), and above 0 on a log scale")
        if limits.high is not None and limits.high <= self.high:
            raise FieldError("open.high", f"should be above high ({self.high})")
        if self.low == self.high:
            raise FieldError("open", "a range of one value cannot grow; widen it")


class IntRange(FloatRange):
    """A range of whole numbers."""

    model_config = with_rule(
        "type(self.low) != int || type(self.high) != int || int(self.low) <= int(self.high)",
        "low is above high; swap them",
    )

    low: Whole
    """The smallest value."""
    high: Whole
    """The largest value."""
    step: Whole = 1
    """Use only low, low + step, low + 2 step, and so on."""
    mutable: bool = False
    """Whether a fork may change it. Set true only if a checkpoint still loads after a change."""


class Parameter(Model):
    """One hyperparameter to tune. Give exactly one of float, int and choice."""

    model_config = with_rule(
        "[has(self.float), has(self.int)].filter(given, given).size() <= 1", "give exactly one of float, int and choice"
    )

    name: Name
    """Its name. The template refers to it as ${params.NAME}."""
    float: FloatRange | None = None
    """A range of real numbers."""
    int: IntRange | None = None
    """A range of whole numbers."""
    choice: Choices | None = None
    """An unordered list of values. Each is a string, a number, a boolean, null, a list or a mapping."""
    when: Annotated[dict[str, Choices], Field(max_length=16)] = {}
    """Use this parameter only when each named choice or int parameter has one of the listed values."""
    default: ChoiceValue = None
    """The value that a trial is taken to have had if it ran before the parameter existed. It may lie outside the
    range. An enqueued point that omits the parameter gets it too. If unset, it is null for a choice that has null."""

    @field_validator("choice")
    @classmethod
    def _distinct_and_of_one_kind(cls, values: list[Any]) -> list[Any]:
        if len(set(values)) < len(values):
            twice = next(value for value in values if values.count(value) > 1)
            raise ValueError(f"{repr(twice) if isinstance(twice, str) else as_text(twice)} is listed twice")
        if any(type(value) is float for value in values):
            return [float(value) if type(value) is int else value for value in values]
        return values

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.float, self.int, self.choice)) != 1:
            raise ValueError("give exactly one of float, int and choice")
        return self

    @field_validator("default")
    @classmethod
    def _suits_the_range(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("int"):
            return TypeAdapter(Whole).validate_python(value)
        return TypeAdapter(FiniteNumber).validate_python(value) if info.data.get("float") else value
