"""The base of every Study model, and the field types that they share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from tunefork.errors import SpecError, suggestion

UNTYPED = {"x-kubernetes-preserve-unknown-fields": True}
_IGNORE_UNKNOWN = "ignore unknown fields"


class Model(BaseModel):
    """The base of every Study model. It is frozen, uses camelCase in YAML, and refuses unknown fields."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        defer_build=True,
        frozen=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_fields_only(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        known = {field.alias or name for name, field in cls.model_fields.items()}
        if info.context != _IGNORE_UNKNOWN and (unknown := [str(key) for key in given if key not in known]):
            raise FieldError(unknown[0], f"unknown field; {suggestion(unknown[0], known)}")
        # The API server drops a field that is left empty.
        return {key: value for key, value in given.items() if value is not None}


class FieldError(ValueError):
    """An error in the field at `path`, which is relative to the model that raises it."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def as_spec_error(path: str) -> Iterator[None]:
    """Turns a FieldError that is raised outside a model into a SpecError for the field below `path`."""
    try:
        yield
    except FieldError as error:
        raise SpecError(f"{path}.{error.path}: {error}") from None


def parse[M: Model](model: type[M], given: Any, path: str, *, ignore_unknown: bool = False) -> M:
    """Validate `given`, or raise a SpecError with a line for each field that is wrong."""
    try:
        return model.model_validate(given, context=_IGNORE_UNKNOWN if ignore_unknown else None)
    except ValidationError as error:
        raise SpecError("\n".join(_explain(item, path) for item in error.errors()[:10])) from None


def _explain(error: Mapping[str, Any], path: str) -> str:
    path += "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        path += f".{cause.path}"
    if cause is not None:
        message = str(cause)
    elif error["type"] == "missing":
        message = "is required"
    else:
        wanted = "Input should be a mapping" if error["type"] == "model_type" else error["msg"]
        message = f"{wanted.removeprefix('Input ')}, but is {error['input']!r:.80}"
    return f"{path.lstrip('.')}: {message}"


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """CEL rules and their messages, which let the API server refuse a Study when it is applied."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


def with_rule(rule: str, message: str) -> ConfigDict:
    return ConfigDict(json_schema_extra=rules((rule, message)))


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, but is {str(value).lower()}")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+[eE]\+?\d{1,2}", value):
        return float(value)
    return _not_a_boolean(value)


_DURATION = r"^([0-9]+(\.[0-9]+)?[dhms])+$"
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds(duration: str) -> float:
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(r"([\d.]+)(\w)", duration))


def _duration(value: Any) -> Any:
    if not (isinstance(value, str) and re.match(_DURATION, value) and seconds(value) > 0):
        raise ValueError(f"should be a time above zero with a unit, like 90s, 45m or 1h30m, but is {value!r}")
    return value


# Untyped in the CRD, so that a bound may be quoted: some YAML writers quote 1e-4.
Number = Annotated[float, BeforeValidator(_not_a_boolean), WithJsonSchema(UNTYPED)]
Whole = Annotated[
    int,
    Field(ge=-(2**53), le=2**53),
    BeforeValidator(_whole),
    WithJsonSchema({"x-kubernetes-int-or-string": True}),
]
Count = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_whole)]
Duration = Annotated[
    str, BeforeValidator(_duration), WithJsonSchema({"type": "string", "pattern": _DURATION, "maxLength": 32})
]
