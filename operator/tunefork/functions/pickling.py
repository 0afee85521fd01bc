"""Pickles a function with all that it refers to, and gives it a digest that is the same in every session."""

import dis
import hashlib
import io
import linecache
import pickle
import random
import re
import sys
from collections.abc import Buffer, Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import IO, Any, TypeVar

import cloudpickle
import numpy.random

from tunefork.errors import TuneforkError
from tunefork.functions import modules
from tunefork_trial.function.file import Header, write_header

# Keys of cloudpickle's dicts that say where the code was defined or what else was imported, and not what it does.
_INCIDENTAL = frozenset({"__firstlineno__", "_cloudpickle_submodules"})
_MODULE_KEYS = frozenset({"__file__", "__name__", "__package__", "__path__"})
# cloudpickle gives each class a random ID.
_CLASS_ID = re.compile("[0-9a-f]{32}")


class PickledFunction:
    """A function and the user's modules that it needs. Its data is read twice, and never copied in memory."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        hasher = _Hasher()
        with _pickling(_DigestPickler(hasher)) as pickler:
            pickler.dump(function)
        # About how many bytes it takes.
        self.size = hasher.size
        self._sources = modules.own_sources(pickler.module_names)
        self._cells = {name: "".join(linecache.getlines(name)) for name in sorted(pickler.file_names)}
        self._main_objects = pickler.main_objects
        hasher.write(repr(sorted((name, source.text) for name, source in self._sources.items())).encode())
        self.digest = hasher.sha256.hexdigest()[:32]

    def write(self, file: IO[bytes], metrics: tuple[str, ...], last_step: int | None, *, for_pods: bool) -> None:
        """Writes what `tunefork_trial.function` reads."""
        sources = self._sources
        if for_pods:
            sources = modules.whole_packages({"cloudpickle", *(name.partition(".")[0] for name in sources)}) | sources
        path = [] if for_pods else list(map(str, sys.path))
        header = Header(list(sys.version_info[:2]), list(metrics), last_step, path, sources, self._cells)
        write_header(file, header)
        with _pickling(_Pickler(file)) as pickler:
            pickler.dump((self._function, self._main_objects))


class _Hasher(io.RawIOBase):
    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()
        self.size = 0

    def write(self, data: Buffer) -> int:
        view = pickle.PickleBuffer(data).raw()  # It may be in Fortran order.
        self.sha256.update(view)
        self.size += len(view)
        return len(view)


@contextmanager
def _pickling[P: _Pickler](pickler: P) -> Iterator[P]:
    try:
        with pickler.cleanup:
            yield pickler
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise TuneforkError(
            f"the function cannot be sent to other processes: {error}. It takes along the variables that it uses. "
            "Create such an object, as an open file or a connection, inside the function"
        ) from error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also records which modules, files and objects of `__main__` the function refers to."""

    def __init__(self, file: IO[bytes] | io.RawIOBase) -> None:
        super().__init__(file)
        self.cleanup = ExitStack()
        self.module_names: set[str] = set()
        self.file_names: set[str] = set()
        self.main_objects: dict[str, object] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            self._on_module(obj.__name__)
            # cloudpickle knows only plain modules, and not those that import lazily, as `optuna.integration` does.
            if type(obj) is not ModuleType and sys.modules.get(obj.__name__) is obj:
                return import_module, (obj.__name__,)
        elif isinstance(obj, type | FunctionType):
            self._on_module(str(obj.__module__))
            if obj.__module__ == "__main__" and obj.__qualname__.isidentifier():
                self.main_objects[obj.__qualname__] = obj
        elif isinstance(obj, CodeType):
            # cloudpickle drops the file's name, which a traceback needs.
            maker, arguments = self.dispatch_table[CodeType](obj)
            return maker, tuple(obj.co_filename if each == "<dynamic-code>" else each for each in arguments)
        elif isinstance(obj, MethodType | BuiltinMethodType):
            # After `from random import random`, a copy would give every worker the same numbers.
            for module in (random, numpy.random):
                if any(each is obj for each in vars(module).values()):
                    return getattr, (module, obj.__name__)
        return super().reducer_override(obj)

    def _on_module(self, name: str) -> None:
        """A module that is calling `optimize` as it is imported would do so again in a worker, so it is copied."""
        if name in self.module_names:
            return
        self.module_names.add(name)
        spec = getattr(sys.modules.get(name), "__spec__", None)
        is_importing = spec and getattr(spec, "_initializing", False) and modules.is_own(name, spec)
        if is_importing and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self.cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])


class _DigestPickler(_Pickler):
    """Leaves out what differs between two sessions that run the same code. Its output cannot be loaded."""

    def persistent_id(self, obj: Any) -> object:
        kind = type(obj)
        if kind is str:
            return obj.encode(errors="surrogatepass")  # A new object, since pickle notices which strings are shared.
        if kind is set or kind is frozenset:
            return sorted(obj, key=repr)
        if kind is dict and not obj.keys().isdisjoint(_INCIDENTAL):
            return {key: value for key, value in obj.items() if key not in _INCIDENTAL}
        if kind is dict and "__package__" in obj and obj.keys() <= _MODULE_KEYS:
            return [obj.get("__name__")]
        if kind is CodeType:
            self.file_names.add(obj.co_filename)
            self.module_names.update(_imports(obj))
            arguments = obj.co_argcount, obj.co_posonlyargcount, obj.co_kwonlyargcount, obj.co_flags
            names = obj.co_names, obj.co_varnames, obj.co_freevars, obj.co_cellvars
            return [obj.co_code, obj.co_exceptiontable, list(obj.co_consts), *arguments, *map(list, names)]
        return None

    def reducer_override(self, obj: Any) -> Any:
        if (torch := sys.modules.get("torch")) and isinstance(obj, torch.TypedStorage):  # Its pickle has its address.
            data = torch.empty(0, dtype=torch.uint8).set_(obj._untyped_storage.cpu()).numpy()
            return tuple, ([str(obj.dtype), data],)
        reduced = self.dispatch_table[TypeVar](obj) if type(obj) is TypeVar else super().reducer_override(obj)
        if isinstance(obj, type | TypeVar) and isinstance(reduced, tuple):
            maker, arguments, *rest = reduced
            kept = tuple(each for each in arguments if not (isinstance(each, str) and _CLASS_ID.fullmatch(each)))
            return maker, kept, *rest
        return reduced


def _imports(code: CodeType) -> Iterator[str]:
    """Each name that an import statement in the code may load as a module."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
