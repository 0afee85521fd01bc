"""The file in which `tunefork.optimize` sends a function: a line of JSON, which any Python can read, and a pickle."""

from __future__ import annotations

import json
import linecache
import pickle
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import IO, Any, NamedTuple

FILE_NAME = "function.pickle"
# The file's path, unless it is in the working folder.
FILE_VARIABLE = "TUNEFORK_FUNCTION_FILE"


class Source(NamedTuple):
    """A module as it was when `optimize` was called."""

    # None for a namespace package.
    path: str | None
    text: str
    # A package's `__path__`.
    folders: list[str] | None


class Header(NamedTuple):
    python: list[int]
    objectives: list[str]
    last_step: int | None
    # The caller's `sys.path`, if it is on this machine.
    path: list[str]
    modules: dict[str, Source]
    # The text of the scripts and notebook cells that the pickled code comes from, for tracebacks.
    cells: dict[str, str]


def write_header(file: IO[bytes], header: Header) -> None:
    file.write(json.dumps(header).encode() + b"\n")


def read(file: IO[bytes]) -> tuple[Header, Any]:
    """Returns the header and the function, and makes the caller's modules importable."""
    header = Header(*json.loads(file.readline()))
    if header.python != list(sys.version_info[:2]):
        theirs, ours = ("{}.{}".format(*version) for version in (header.python, sys.version_info))
        sys.exit(
            f"tunefork: the function comes from Python {theirs}, but the image has Python {ours}, which cannot run its "
            f"byte code. Give an image with Python {theirs}."
        )
    sys.path[:] = dict.fromkeys([*header.path, *sys.path])
    sys.meta_path.insert(0, _Importer({name: Source(*source) for name, source in header.modules.items()}))
    for name, text in header.cells.items():
        _show_in_tracebacks(name, text)
    function, main_objects = pickle.load(file)
    # Plain pickle looks for them there, as when the function saves a model or starts a pool of processes.
    vars(sys.modules["__main__"]).update(main_objects)
    return header, function


def _show_in_tracebacks(path: str, text: str) -> None:
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path


class _Importer:
    """Imports the caller's modules from the file, so that an edit during the study changes no trial."""

    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        source = self._sources[name]
        spec = ModuleSpec(name, self, origin=source.path)  # type: ignore[arg-type]
        spec.has_location, spec.submodule_search_locations = source.path is not None, source.folders
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path, text, _ = self._sources[module.__name__]
        if path:
            _show_in_tracebacks(path, text)
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))

    def get_resource_reader(self, name: str) -> Any:
        """For `importlib.resources`, which reads the files beside a module."""
        from importlib.machinery import SourceFileLoader

        path = self._sources[name].path
        return path and SourceFileLoader(name, path).get_resource_reader(name)
