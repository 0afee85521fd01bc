"""Applies a fork's hyperparameters to a restored PyTorch optimiser and its schedule, without importing torch."""

from __future__ import annotations

from typing import Any, Dict, Iterator, List, Sequence

_GROUP_RATES = ("lr", "initial_lr", "max_lr", "min_lr")
_SCHEDULE_RATES = ("base_lrs", "max_lrs", "_last_lr")

# The numbers in each of an optimiser's parameter groups, and then in each of its schedules.
Settings = List[Dict[str, Any]]


def scale_learning_rate(optimizer: Any, scheduler: Any, old: float, new: float) -> None:
    """Scales rather than sets, which keeps the schedule's progress and the ratios between parameter groups."""
    _scale(optimizer, [scheduler], [_factor(old, new)] * len(optimizer.param_groups))


def settings_of(optimizer: Any, schedulers: Sequence[Any]) -> Settings:
    """Call on a new optimiser, before it has trained or loaded anything."""
    return [
        {name: number for name, value in part.items() if (number := _plain(value)) is not None}
        for part in _parts(optimizer, schedulers)
    ]


def apply_fork(optimizer: Any, schedulers: Sequence[Any], old: Settings, new: Settings) -> None:
    """Call after loading. The differences between the `old` and `new` initial settings are the fork's changes."""
    factors = [_factor(_base_rate(before), _base_rate(after)) for before, after in zip(old, new)]
    _scale(optimizer, schedulers, factors[: len(optimizer.param_groups)])
    for part, before, after in zip(_parts(optimizer, schedulers), old, new):
        for name, value in after.items():
            if name not in _GROUP_RATES and value != before.get(name, value):
                part[name] = tuple(value) if isinstance(value, list) else value


def _base_rate(settings: dict[str, Any]) -> float:
    # A warm-up has already set `lr` to 0.
    rate: float = settings.get("initial_lr", settings.get("lr", 1))
    return rate


def _factor(old: float, new: float) -> float:
    if old == new:
        return 1
    if old == 0:
        raise ValueError("a fork cannot scale a learning rate of 0; set the parameter's `low` above 0")
    return new / old


def _scale(optimizer: Any, schedulers: Sequence[Any], factors: list[float]) -> None:
    is_changed = any(factor != 1 for factor in factors)
    for group, factor in zip(optimizer.param_groups, factors if is_changed else ()):
        for key in group.keys() & _GROUP_RATES:
            group[key] *= factor
    for schedule in _nested(schedulers):
        if hasattr(schedule, "last_batch_iteration"):
            # DeepSpeed's own schedules load only their position, so they still have the fork's rates.
            schedule.step(schedule.last_batch_iteration)
        elif is_changed:
            for name in vars(schedule).keys() & _SCHEDULE_RATES:
                setattr(schedule, name, [rate * factor for rate, factor in zip(getattr(schedule, name), factors)])


def _parts(optimizer: Any, schedulers: Sequence[Any]) -> list[dict[str, Any]]:
    return [*optimizer.param_groups, *(each.__dict__ for each in _nested(schedulers))]


def _nested(schedulers: Sequence[Any]) -> Iterator[Any]:
    for each in filter(None, schedulers):
        yield each
        yield from _nested(getattr(each, "_schedulers", []))  # SequentialLR and ChainedScheduler
        yield from _nested([getattr(each, "scheduler", None)])  # Accelerate's wrappers


def _plain(value: Any) -> Any:
    """A number, or a pair such as Adam's betas, as JSON would give it back. Otherwise None."""
    if isinstance(value, tuple):
        numbers = [_plain(each) for each in value]
        return None if None in numbers else numbers
    if getattr(value, "ndim", None) == 0:
        return value.item()
    return value if isinstance(value, (int, float)) else None
