"""Reads the flags of a training command."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_FLAG = re.compile(r"(--?|\+*(?=[^=]*=)|(?=[A-Z]+_[A-Z_]+$))([A-Za-z][\w.-]{0,120})(?:\+?=(.*))?", re.ASCII | re.DOTALL)
_WORD_BREAK = re.compile(r"[.-]|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Flag:
    """One flag of the command, with its value and its place among the arguments."""

    name: str
    # Empty for a switch, such as --amp.
    value: str
    # The index of the word that ends with the value.
    place: int

    @property
    def snake_name(self) -> str:
        return _WORD_BREAK.sub("_", self.name).lower()


def read_flags(words: list[str]) -> Iterator[Flag]:
    """Reads `--name 1`, `--name=1`, Hydra's `name=1`, yacs' `SOME_NAME 1`, and a shell's `NAME=1`."""
    for index, word in enumerate(words):
        if not (flag := _FLAG.fullmatch(word)):
            continue
        if flag[3] is not None:
            yield Flag(flag[2], flag[3], index)
        elif index + 1 < len(words) and not _is_option(words[index + 1]):
            yield Flag(flag[2], words[index + 1], index + 1)
        else:
            yield Flag(flag[2], "", index)


def _is_option(word: str) -> bool:
    return word.startswith("--") or bool(_FLAG.fullmatch(word) and (word.startswith("-") or "=" in word))
