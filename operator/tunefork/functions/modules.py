"""Finds the source of the user's own modules: those that are not installed, and so may change or be missing."""

import pkgutil
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

from tunefork.local.program import imported_names
from tunefork_trial.function.file import Source

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# An editable install of Tunefork would look like the user's code.
_NEVER_OWN = ("__main__", "tunefork", "tunefork_trial")


def own_sources(names: Iterable[str]) -> dict[str, Source]:
    """The user's modules among those named, with their packages and the user's modules that they import."""
    sources: dict[str, Source] = {}
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        waiting += filter(None, [name.rpartition(".")[0]])
        if (spec := _find(name)) and is_own(name, spec):
            sources[name] = source = _read(spec)
            for level, imported in imported_names(source.text.encode()):
                with suppress(ImportError):  # A relative import that leaves its package.
                    waiting.append(resolve_name("." * level + imported, spec.parent))
    return sources


def whole_packages(names: Iterable[str]) -> dict[str, Source]:
    """These top-level modules and every module in them, since one may be imported by a name that is computed."""
    sources, waiting = {}, list(names)
    while waiting:
        if (spec := _find(name := waiting.pop())) and _is_source(spec):
            sources[name] = _read(spec)
            waiting += [f"{name}.{each.name}" for each in pkgutil.iter_modules(spec.submodule_search_locations or [])]
    return sources


def is_own(name: str, spec: ModuleSpec) -> bool:
    if name.partition(".")[0] in _NEVER_OWN or not _is_source(spec):
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return not any(map(_is_installed, map(Path, places)))


def _is_installed(path: Path) -> bool:
    return path.is_relative_to(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _is_source(spec: ModuleSpec) -> bool:
    """A namespace package has no file."""
    if spec.origin is None:
        return spec.submodule_search_locations is not None
    return spec.origin.endswith(".py") and Path(spec.origin).is_file()


def _find(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, this imports no parent package."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if not (package := name.rpartition(".")[0]):
        return find_spec(name) if name else None
    folders = (parent := _find(package)) and parent.submodule_search_locations
    finders = filter(None, map(pkgutil.get_importer, folders or []))
    return next(filter(None, (finder.find_spec(name) for finder in finders)), None)


def _read(spec: ModuleSpec) -> Source:
    text = decode_source(Path(spec.origin).read_bytes()) if spec.origin else ""
    folders = spec.submodule_search_locations
    return Source(spec.origin, text, None if folders is None else list(folders))
