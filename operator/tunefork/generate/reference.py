"""The page that lists every field of a Study."""

from collections.abc import Iterator

from tunefork.engine.lifecycle import diagram
from tunefork.generate.schema import structural
from tunefork.json_schema import Schema
from tunefork.operator.resources.status_schema import StudyStatus
from tunefork.spec.changes import EDITABLE
from tunefork.spec.study import StudySpec


def reference() -> str:
    editable = ", ".join(f"`{field}`" for field in sorted(EDITABLE))
    parts = [
        "# Study fields",
        "`kubectl explain study.spec` gives the same text. [Study rules](study-rules.md) has the details.",
        f"These fields can be [edited](study-rules.md#editing-a-study) at any time: {editable}.",
        "## spec",
        field_table(structural(StudySpec)),
        "## status",
        field_table(structural(StudyStatus)),
        "## A trial's life cycle",
        f"```mermaid\n{diagram()}\n```",
    ]
    return "\n\n".join(parts) + "\n"


def field_table(schema: Schema) -> str:
    return "\n".join(["| Field | Meaning |", "|---|---|", *_rows(schema, "")])


def _rows(schema: Schema, prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        notes = [field.get("description", "").replace("|", "\\|").replace("$", "\\$")]
        if "enum" in field:
            notes.append(f"One of {', '.join(f'`{each}`' for each in field['enum'])}.")
        if "maxItems" in field:
            notes.append(f"At most {field['maxItems']}.")
        if name in schema.get("required", ()):
            notes.append("Required.")
        yield f"| `{prefix}{name}` | {' '.join(notes)} |"
        yield from _rows(field.get("items", field), f"{prefix}{name}{'[]' if 'items' in field else ''}.")
