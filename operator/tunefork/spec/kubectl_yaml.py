"""Reads and writes YAML as kubectl does, so that a file means the same locally and on a cluster."""

import re
from pathlib import Path
from typing import Any

import yaml

from tunefork.errors import SpecError, trying_to

MAX_BYTES = 1024 * 1024
MAX_NODES = 200_000
MAX_DEPTH = 50

_TAG = "tag:yaml.org,2002:"
_INT = re.compile(r"[-+]?(0b[01_]+|0o?[0-7_]+|0x[0-9a-fA-F_]+|0|[1-9][0-9_]*)$")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FLOAT = re.compile(r"[-+]?((\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|nan|NaN))$")


class _Loader(yaml.SafeLoader):
    """Unlike PyYAML, kubectl reads 1e-4 as a number, and dates and 1:30 as strings."""

    yaml_implicit_resolvers = {
        first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        # PyYAML's scanner takes quadratic time over brackets that only open.
        if self.flow_level > MAX_DEPTH:
            raise RecursionError
        super().fetch_flow_collection_start(token_class)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return node


_Loader.add_implicit_resolver(_TAG + "int", _INT, list("-+0123456789"))
_Loader.add_implicit_resolver(_TAG + "float", _FLOAT, list("-+0123456789."))


class _KubectlLoader(_Loader):
    def construct_sequence(self, node: Any, deep: bool = False) -> list[Any]:
        # kubectl also reads y and n as booleans, which would silently change a choice.
        items = super().construct_sequence(node, deep)
        return [
            item in "yY" if item in ("y", "Y", "n", "N") and child.style is None else item
            for item, child in zip(items, node.value, strict=True)
        ]


class _KubectlDumper(yaml.SafeDumper):
    """Quotes whatever kubectl might not read as a string."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_ambiguous = re.match(r"[-+]?[._]*[0-9]|[yYnN]$", data) or not data.isprintable()
        return self.represent_scalar(_TAG + "str", data, '"' if is_ambiguous else None)


_KubectlDumper.add_representer(str, _KubectlDumper.represent_str)
_KubectlDumper.add_multi_representer(list, _KubectlDumper.represent_list)
_KubectlDumper.add_multi_representer(dict, _KubectlDumper.represent_dict)


def to_yaml(document: object, *, inline: bool = False) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": MAX_BYTES}
    return str(yaml.dump(document, Dumper=_KubectlDumper, default_flow_style=inline, **options))


def read_documents(path: Path, *, as_kubectl: bool = True) -> list[dict[str, Any]]:
    """Without `as_kubectl`, y and n are strings, as they are to Python's tools."""
    with trying_to(f"read {path}", SpecError), path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise SpecError(f"{path} is larger than 1 MiB, which is the limit for a manifest")
    return parse_documents(content, str(path), as_kubectl=as_kubectl)


def parse_documents(content: bytes, path: str, *, as_kubectl: bool = True) -> list[dict[str, Any]]:
    try:
        documents = list(yaml.load_all(content, _KubectlLoader if as_kubectl else _Loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{path}, line {mark.line + 1}" if mark else path
        hint = '; inside [...] or {...}, quote text that has "${...}"' if "got '{'" in str(error) else ""
        if b"\xc2\xa0" in content:
            hint += "; the file has a no-break space, which YAML does not count as a space"
        raise SpecError(f"{place}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SpecError(f"{path} is not valid YAML in UTF-8: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise SpecError(f"{path} nests more than {MAX_DEPTH} levels deep") from None
    check_size(documents, path)
    found = [each for each in documents if isinstance(each, dict)]
    lists = [each["items"] for each in found if each.get("kind") == "List" and isinstance(each.get("items"), list)]
    listed = [item for items in lists for item in items]
    return found + [each for each in listed if isinstance(each, dict)]


def check_size(documents: list[Any], path: str) -> None:
    """Refuses documents that are too large or deep, since anchors let a small file expand without limit."""
    level, nodes = documents, 0
    for _ in range(MAX_DEPTH):
        if any(isinstance(each, str) and _SURROGATE.search(each) for each in level):
            raise SpecError(
                f"{path} has an escape from \\ud800 to \\udfff, which is not a character; type the character itself"
            )
        containers = [each for each in level if isinstance(each, dict | list)]
        nodes += sum(map(len, containers))
        if nodes > MAX_NODES:
            raise SpecError(f"{path} has more than {MAX_NODES} values once its anchors are expanded")
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise SpecError(f"{path} nests more than {MAX_DEPTH} levels deep")
