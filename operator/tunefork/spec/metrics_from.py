"""Where a trainer's metrics are read, and how."""

from typing import Annotated

from pydantic import Field

from tunefork.spec.model import Model


class MetricsFrom(Model):
    """Where and how to read the metrics of a trainer that does not use the client."""

    file: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    """Read this file, of text or JSON lines, instead of the trainer's output."""
    patterns: Annotated[list[Annotated[str, Field(min_length=1, max_length=1024)]], Field(max_length=16)] = []
    """Regular expressions to use instead of the built-in reading."""
