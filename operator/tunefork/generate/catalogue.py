"""The page that lists every built-in sampler and scheduler, from their docstrings."""

from inspect import cleandoc

from tunefork.generate.reference import field_table
from tunefork.generate.schema import structural
from tunefork.json_schema import ROLES, algorithms

_INTRODUCTION = """# Samplers and schedulers

A sampler chooses the parameters of each new trial. A scheduler decides whether a running trial continues.
Any sampler works with any scheduler:

```yaml
sampler: {tpe: {}}
scheduler: {asha: {reduction: 4}}
```

The n-th suggestion of a *pre-determined* sampler depends only on n, the seed and the space. A *replayable* algorithm
makes the same choices again, given the same seed and `parallelism: 1`.

You can also [write a sampler](../how-to/write-a-sampler.md)
or [a scheduler](../how-to/write-a-scheduler.md)."""


def catalogue() -> str:
    parts = [_INTRODUCTION]
    for role in ROLES:
        parts.append(f"## {role.capitalize()}s")
        for name, kind in algorithms(role).items():
            parts += [f"### `{name}`", cleandoc(kind.__doc__ or "")]
            if kind.options_model.model_fields:
                parts.append(field_table(structural(kind.options_model)))
    return "\n\n".join(parts) + "\n"
