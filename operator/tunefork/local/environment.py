"""Builds a local trainer's environment. Values that would come from Secrets are taken from the user's own."""

from collections.abc import Mapping

from tunefork.errors import SpecError
from tunefork.spec.study import StudySpec
from tunefork.spec.template import fixed_env


def trainer_environment(spec: StudySpec, own: Mapping[str, str]) -> dict[str, str]:
    """The user's variables, with those of the template that are the same for every run."""
    env, missing = {"PYTHONUNBUFFERED": "1", **own}, []
    for variable in fixed_env(spec.trainer_container):
        name = variable["name"]
        if not variable.get("valueFrom"):
            env[name] = variable.get("value") or ""
        elif name not in own and (source := _required_source(variable["valueFrom"])) is not None:
            missing.append(
                f"spec.template: {name} has a valueFrom ({source}), which a local run cannot read. "
                f"Set it in your environment, as in `export {name}=...`, and run again."
            )
    if missing:
        raise SpecError("\n".join(missing))
    return env


def env_from_sources(spec: StudySpec) -> list[str]:
    """The Secrets and ConfigMaps that `envFrom` requires. Only the cluster knows which variables they hold."""
    sources = map(_required_source, spec.trainer_container.get("envFrom") or [])
    return [source for source in sources if source is not None]


def _required_source(source: object) -> str | None:
    """Describes a source, such as "secretKeyRef wandb", or returns None if it is optional. Its shape is unchecked."""
    fields = source.items() if isinstance(source, dict) else []
    references = {kind: reference for kind, reference in fields if isinstance(reference, dict)}
    if any(reference.get("optional") for reference in references.values()):
        return None
    return ", ".join(f"{kind} {reference.get('name', '')}".strip() for kind, reference in references.items())
