"""The page that lists every built-in sampler and scheduler, from their docstrings."""

from inspect import cleandoc

from tunefork.generate.reference import field_table
from tunefork.generate.schema import built_ins, structural

_INTRODUCTION = """# Samplers and schedulers

A sampler says what the next trial tries, and a scheduler what happens to a running trial. Any pair works:

```yaml
sampler: {tpe: {}}
scheduler: {asha: {reduction: 4}}
```

A *pre-determined* algorithm's n-th answer depends on the seed, n and the space alone. A *replayable* one
repeats itself exactly with one worker and the same seed. You can also [write a sampler](../how-to/write-a-sampler.md)
or [a scheduler](../how-to/write-a-scheduler.md)."""


def catalogue() -> str:
    parts = [_INTRODUCTION]
    for role in ("sampler", "scheduler"):
        algorithms = built_ins(role)
        parts.append(f"## {role.capitalize()}s")
        for name, kind in algorithms.items():
            parts += [f"### `{name}`", cleandoc(kind.__doc__ or "")]
            if kind.options_model.model_fields:
                parts.append(field_table(structural(kind.options_model)))
    return "\n\n".join(parts) + "\n"
