"""Notices when a local study's program is edited. There is no image whose tag would show it."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

from tunefork.engine.events import ProgramSeen
from tunefork.engine.inputs import Edit, Input
from tunefork.engine.state import StudyState

# Data and configuration are left out, because the command may also name files that the trainer writes.
SOURCE_SUFFIXES = (".py", ".sh", ".bash", ".pl", ".r", ".jl", ".js", ".lua", ".rb")
MAX_FILES, MAX_BYTES = 200, 1_000_000


def program_changes(state: StudyState, inputs: Sequence[Input], workdir: Path) -> list[ProgramSeen]:
    """The event to log, if the program's source files are not those that the study last saw."""
    if state.spec.function_digest:
        return []  # Its workers do not read the files again.
    container = next((each.spec for each in inputs if isinstance(each, Edit)), state.spec).trainer_container
    words = " ".join([*container["command"], *(container.get("args") or [])]).split()
    files = _digests(workdir, words)
    return [] if files == state.versions.files else [ProgramSeen(files)]


def _digests(workdir: Path, words: list[str]) -> dict[str, str]:
    """Those of the scripts that the command names, and of the modules beside them that they import."""
    # Each file comes with the folder from which it imports.
    waiting = [(workdir / word, (workdir / word).parent) for word in words if word.lower().endswith(SOURCE_SUFFIXES)]
    for flag, module in pairwise(words):
        waiting += [(path, workdir) for path in _files_of(workdir, module) if flag == "-m"]
    digests: dict[str, str] = {}
    while waiting and len(digests) < MAX_FILES:
        path, root = waiting.pop()
        name = str(path.relative_to(workdir) if path.is_relative_to(workdir) else path)
        with suppress(OSError):
            if name in digests or not path.is_file() or path.stat().st_size > MAX_BYTES:
                continue
            source = path.read_bytes()
            digests[name] = sha256(source).hexdigest()[:12]
            for level, module in imported_names(source) if path.suffix == ".py" else ():
                folder = path.parents[min(level, len(path.parents)) - 1] if level else root
                waiting += [(each, root) for each in _files_of(folder, module)]
    return digests


def _files_of(folder: Path, module: str) -> Iterator[Path]:
    """The files that importing or running a module may read."""
    *packages, last = module.split(".")
    folder = folder.joinpath(*packages)
    yield from (folder / f"{last}.py", folder / last / "__init__.py", folder / last / "__main__.py")


@lru_cache(MAX_FILES)
def imported_names(source: bytes) -> list[tuple[int, str]]:
    """Each name that may be a module, with the number of dots before it."""
    names = []
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = f"{node.module}." if node.module else ""
                names += [(node.level, node.module or ""), *((node.level, package + each.name) for each in node.names)]
    return names
