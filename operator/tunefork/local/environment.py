"""A local trainer's variables. There is no cluster to read Secrets from, so the user's environment stands in."""

from collections.abc import Mapping
from typing import Any

from tunefork.errors import SpecError
from tunefork.spec.study import StudySpec
from tunefork.spec.template import fixed_env


def trainer_environment(spec: StudySpec, own: Mapping[str, str]) -> dict[str, str]:
    """The user's variables, with those of the template that are the same for every run."""
    env, missing = {"PYTHONUNBUFFERED": "1", **own}, []
    for variable in fixed_env(spec.trainer_container):
        name, references = variable["name"], _references(variable.get("valueFrom"))
        if not variable.get("valueFrom"):
            env[name] = variable.get("value") or ""
        elif name not in own and not _is_optional(references):
            missing.append(
                f"spec.template: {name} has a valueFrom ({_described(references)}), which a local run cannot read. "
                f"Set it in your environment, as in `export {name}=...`, and run again."
            )
    if missing:
        raise SpecError("\n".join(missing))
    return env


def env_from_sources(spec: StudySpec) -> list[str]:
    """The Secrets and ConfigMaps that `envFrom` requires. Only the cluster knows which variables they hold."""
    sources = [_references(source) for source in spec.trainer_container.get("envFrom") or []]
    return [_described(references) for references in sources if not _is_optional(references)]


def _references(source: object) -> dict[str, dict[str, Any]]:
    """Such as {"secretKeyRef": {"name": "wandb", "key": "token"}}. Nothing has checked the template's shape."""
    fields = source.items() if isinstance(source, dict) else []
    return {kind: reference for kind, reference in fields if isinstance(reference, dict)}


def _is_optional(references: dict[str, dict[str, Any]]) -> bool:
    return any(reference.get("optional") for reference in references.values())


def _described(references: dict[str, dict[str, Any]]) -> str:
    return ", ".join(f"{kind} {reference.get('name', '')}".strip() for kind, reference in references.items())
