"""Writes every generated file."""

from pathlib import Path

from tunefork.generate import generated_files

for name, text in generated_files(Path()).items():
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
