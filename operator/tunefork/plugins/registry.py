"""Builds a study's sampler and scheduler from their entry points, and refuses those that cannot serve the study."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from tunefork.errors import SpecError, suggestion
from tunefork.plugins.algorithm import Algorithm
from tunefork.plugins.sampler import Sampler
from tunefork.plugins.scheduler import Capability, Scheduler
from tunefork.spec.code_space import UNKNOWN_SPACE
from tunefork.spec.model import parse
from tunefork.spec.study import StudySpec

Role = Literal["sampler", "scheduler"]


@cache
def installed(role: Role) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=f"tunefork.{role}s"))}


def build(role: Role, choice: dict[str, Any], spec: StudySpec) -> Algorithm:
    """The algorithm that `{name: options}` asks for."""
    ((name, options),) = choice.items()
    if name not in installed(role):
        raise SpecError(f"spec.{role}: no {role} named {name!r} is installed; {suggestion(name, installed(role))}")
    path = f"spec.{role}.{name}"
    try:
        kind: type[Algorithm] = installed(role)[name].load()
        return kind(parse(kind.options_model, options, path), spec if spec.space else spec.with_space(UNKNOWN_SPACE))
    except SpecError:
        raise
    except ValueError as error:
        raise SpecError(f"{path}: {error}") from None
    except Exception as error:
        raise SpecError(f"{path}: the plug-in is broken: {error!r}") from error


def build_sampler(spec: StudySpec) -> Sampler:
    sampler = build("sampler", spec.sampler, spec)
    assert isinstance(sampler, Sampler)
    if spec.has_open_bounds and not sampler.follows_open_bounds:
        raise SpecError(f"spec.sampler.{next(iter(spec.sampler))}: needs fixed bounds; remove `open`, or use tpe")
    return sampler


def build_scheduler(spec: StudySpec, *, scripted: bool = False) -> Scheduler:
    scheduler = build("scheduler", spec.scheduler, spec)
    assert isinstance(scheduler, Scheduler)
    path = f"spec.scheduler.{next(iter(spec.scheduler))}"
    needed = {
        Capability.SEEDS: spec.seeds > 1,
        Capability.POPULATIONS: scheduler.synchronous,
        Capability.ASK_TELL: scripted,
    }
    for capability, is_needed in needed.items():
        if is_needed and capability not in scheduler.capabilities:
            raise SpecError(f"{path}: does not support {capability.value}; choose another, such as asha")
    if scheduler.checkpoint_steps:
        if spec.seeds > 1 or scripted:
            use = Capability.ASK_TELL if scripted else Capability.SEEDS
            raise SpecError(f"{path}: pauses or forks, which does not work with {use.value}")
        if spec.checkpoints is None:
            raise SpecError(f"{path}: pauses or forks, so it needs a volume; add `checkpoints: {{size: 10Gi}}`")
    return scheduler


def check_algorithms(spec: StudySpec) -> None:
    build_sampler(spec)
    build_scheduler(spec)
