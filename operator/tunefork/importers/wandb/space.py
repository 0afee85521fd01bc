"""Converts a sweep's parameters."""

import math
from dataclasses import dataclass
from decimal import Decimal

from tunefork.errors import SpecError, suggestion
from tunefork.importers.draft import Draft, Json
from tunefork.importers.wandb.sweep import Distribution
from tunefork.spec.model import parse
from tunefork.spec.parameters import MAX_CHOICES
from tunefork.spec.values import choice_value
from tunefork_sidecar.wire import Value

MAX_PARAMETERS = 128
# Each distribution without its `q_`, and the keys that it takes.
_KEYS = {
    **dict.fromkeys(("categorical", "categorical_w_probabilities"), ("values", "probabilities")),
    **dict.fromkeys(("int_uniform", "uniform", "log_uniform", "log_uniform_values"), ("min", "max")),
    **dict.fromkeys(("inv_log_uniform", "inv_log_uniform_values"), ("min", "max")),
    **dict.fromkeys(("normal", "log_normal"), ("mu", "sigma")),
    "beta": ("a", "b"),
}
_QUANTIZED = [f"q_{name}" for name in ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")]
# A distribution with a peak becomes the range that holds 95% of its values.
_TAIL, _SIGMAS = 0.025, 2


@dataclass(frozen=True)
class Leaf:
    """A sweep's parameter, with its name in the Study. A range has no `choices`."""

    name: str
    choices: list[Value]


# The shape of `wandb.config`.
type Config = dict[str, Leaf | Config]


def add_parameters(draft: Draft, given: Json, *, is_grid: bool, parents: tuple[str, ...] = ()) -> Config:
    config: Config = {}
    converted = draft.spec.setdefault("parameters", [])
    for key, fields in given.items():
        full_name = ".".join([*parents, str(key)])
        path = f"parameters.{full_name}"
        if not isinstance(fields, dict):
            raise SpecError(f"{path}: should be like {{value: 1}}, {{values: [1, 2]}} or {{min: 0, max: 1}}")
        if isinstance(fields.get("parameters"), dict):
            _note_dropped(draft, fields, ("parameters",), path)
            config[str(key)] = add_parameters(
                draft, fields["parameters"], is_grid=is_grid, parents=(*parents, str(key))
            )
            continue
        if len(converted) == MAX_PARAMETERS:
            raise SpecError(f"parameters: a Study has at most {MAX_PARAMETERS}; move some constants into `command`")
        name = draft.parameter_name(full_name, path)
        converted.append({"name": name, **_convert(draft, fields, path, is_grid)})
        config[str(key)] = Leaf(name, converted[-1].get("choice", []))
    return config


def _note_dropped(draft: Draft, fields: Json, used: tuple[str, ...], path: str) -> None:
    for key in fields:
        if key not in used:
            draft.note(f"{path}.{key}", "has no effect here, and is dropped")


def _convert(draft: Draft, fields: Json, path: str, is_grid: bool) -> Json:
    if "value" in fields and fields.get("distribution") in (None, "constant") and "values" not in fields:
        _note_dropped(draft, fields, ("value", "distribution"), path)
        return _choice(draft, Distribution(values=[fields["value"]]), path)
    if "value" in fields or fields.get("distribution") == "constant":
        raise SpecError(f"{path}: a constant has `value`, and no `values` or other distribution")
    given = parse(Distribution, fields, path)
    name = given.distribution or _inferred(given, fields, path)
    if name not in (*_KEYS, *_QUANTIZED):
        advice = suggestion(name, ["constant", *_KEYS, *_QUANTIZED])
        raise SpecError(f"{path}.distribution: {name!r} is not a distribution; {advice}")
    kind = name.removeprefix("q_")
    _note_dropped(draft, fields, ("distribution", *_KEYS[kind], *("q",) * (name in _QUANTIZED)), path)
    for key in _KEYS[kind]:
        if key != "probabilities" and getattr(given, key) is None:
            raise SpecError(f"{path}.{key}: is required by the distribution {name}")
    if kind.startswith("categorical"):
        return _choice(draft, given, path)
    try:
        low, high = _bounds(draft, given, kind, path)
        log = {"log": True} if "log" in kind else {}
        if name in _QUANTIZED:
            return _quantized(draft, low, high, given.q, log, path, starts_at_min=is_grid and kind == "uniform")
    except OverflowError:
        advice = "; for bounds that are not logarithms, use log_uniform_values" * (kind == "log_uniform")
        raise SpecError(f"{path}: the values of this {name} are too large for a number{advice}") from None
    return {"int" if kind == "int_uniform" else "float": {"low": _plain(low), "high": _plain(high), **log}}


def _inferred(given: Distribution, fields: Json, path: str) -> str:
    has_bounds = given.min is not None or given.max is not None
    if has_bounds == (given.values is not None):
        raise SpecError(f"{path}: give one of `value`, `values`, `min` with `max`, and `distribution`")
    if not has_bounds:
        return "categorical"
    is_whole = all(str(fields.get(key)).lstrip("+-").isdigit() for key in ("min", "max"))
    return "int_uniform" if is_whole else "uniform"


def _choice(draft: Draft, given: Distribution, path: str) -> Json:
    values = given.values or []
    if len(values) > MAX_CHOICES:
        raise SpecError(f"{path}.values: a Study allows {MAX_CHOICES}, but there are {len(values)}; use a range")
    if given.probabilities is not None:
        if len(given.probabilities) != len(values) or not any(given.probabilities):
            raise SpecError(f"{path}.probabilities: give one for each of the {len(values)} values, and not only zeros")
        values = [value for value, odds in zip(values, given.probabilities, strict=True) if odds]
        if len(values) < len(given.probabilities):
            draft.note(f"{path}.probabilities", "the values with a probability of 0 are left out")
        if len(set(given.probabilities) - {0}) > 1:
            draft.note(f"{path}.probabilities", "are dropped, so each value is equally likely")
    try:
        values = list(map(choice_value, values))
    except ValueError as error:
        raise SpecError(f"{path}: a value {error}") from None
    kinds = set(map(type, values))
    if any(type(value) is int and value in (0, 1) and any(each is bool(value) for each in values) for value in values):
        raise SpecError(f"{path}.values: a Study cannot tell true from 1, or false from 0; list only one of each pair")
    if {int, float} <= kinds:
        whole = next(value for value in values if type(value) is int)
        draft.note(f"{path}.values", f"has a fraction, so its whole numbers are passed as floats, like {whole}.0")
    return {"choice": draft.distinct(values, path)}


def _bounds(draft: Draft, given: Distribution, kind: str, path: str) -> tuple[float, float]:
    if given.min is None or given.max is None or "min" not in _KEYS[kind]:
        return _central_range(draft, given, kind, path)
    low, high = given.min, given.max
    if low > high:
        raise SpecError(f"{path}.min: {_plain(low)} is above max ({_plain(high)}); swap them")
    if kind.endswith("_values") and low <= 0:
        raise SpecError(f"{path}.min: should be above 0 for a logarithmic distribution, but is {_plain(low)}")
    if kind in ("log_uniform", "inv_log_uniform"):
        low, high = sorted(_rounded(math.exp(-each if kind.startswith("inv") else each), 12) for each in (low, high))
        if 0 < given.min < given.max <= 1:
            draft.note(
                path,
                f"as in W&B, min and max are logarithms, so the range is {low:.4g} to {high:.4g}. "
                f"If they are meant as the values themselves, use {kind}_values",
            )
    return low, high


def _central_range(draft: Draft, given: Distribution, kind: str, path: str) -> tuple[float, float]:
    if kind == "beta":
        if (given.a, given.b) == (1, 1):
            return 0, 1
        from scipy.special import betaincinv  # Imported late, to keep other conversions fast.

        low, high = (_rounded(float(betaincinv(given.a, given.b, share)), 3) for share in (_TAIL, 1 - _TAIL))
    else:
        low, high = (_rounded(given.mu + sigmas * given.sigma, 12) for sigmas in (-_SIGMAS, _SIGMAS))
        if kind == "log_normal":
            low, high = _rounded(math.exp(low), 4), _rounded(math.exp(high), 4)
    scale = "log-uniform" if kind == "log_normal" else "uniform"
    draft.note(path, f"{given.distribution} becomes {scale} from {low:g} to {high:g}, which holds 95% of its values")
    return low, high


def _quantized(draft: Draft, low: float, high: float, q: float, log: Json, path: str, *, starts_at_min: bool) -> Json:
    """W&B rounds to a multiple of q, which may lie just outside the bounds. Its grid counts from min instead."""
    step, first, last = (Decimal(repr(each)) for each in (q, low, high))
    if starts_at_min:
        last = first + int((last - first) / step) * step
        if float(last) == high:
            draft.note(path, "the grid includes max, which W&B's grid may leave out")
    else:
        half = Decimal("0.5")
        first, last = math.floor(first / step + half) * step, math.ceil(last / step - half) * step
        if log and not first:
            draft.note(path, "W&B could round to 0, but here the smallest value is q")
            first = step
    numbers = {"low": first, "high": max(first, last), "step": step}
    kind = "int" if all(float(each).is_integer() for each in numbers.values()) else "float"
    return {kind: {key: _plain(float(each)) for key, each in numbers.items()} | log}


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _plain(number: float) -> float:
    return int(number) if float(number).is_integer() and abs(number) < 2**53 else number
