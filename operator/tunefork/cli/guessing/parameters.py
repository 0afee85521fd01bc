"""Turns the flags of a command that are worth tuning into parameters."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from tunefork.cli.guessing.flags import Flag, read_flags
from tunefork.cli.guessing.output_paths import Outputs, find_outputs
from tunefork.cli.guessing.ranges import list_range, search_range

# A longer flag would not fit in a parameter's name.
MAX_NAME = 63
_SHELL_CALL = re.compile(r"(\S*/)?(ba|da|z)?sh( -\S+| pipefail)* -[a-z]*c[a-z]*")
# Shell operators count as words, so that a flag is not paired with a value from the next command.
_SHELL_WORD = re.compile(r"""((?:\$\([^()]*\)|'[^']*'|"[^"]*"|[^\s;&|<>()\\])+|[;&|<>()]+)""")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_NUMBER = re.compile(r"-?(\d{1,12}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_EPOCHS = re.compile(r"(?:(?:n|num|max|total)_?)?(?:train_)?epochs?")
_STOPS_EARLY = re.compile(r"early_?stop|(^|_)od_wait$|^((es|stop|stopping|train|trainer|training)_)?patience$")
_KEEPS_BEST = re.compile(r"(^|_)(load|restore|use|save|keep)_(only_)?best|best_checkpoint_metric")
_SAVES_BEST = ("save_strategy", "best")
_OFF = re.compile(r"false|no|off|none|null|0|-1", re.IGNORECASE)
_NEGATED = re.compile(r"(^|_)(no|disable|without)_")


@dataclass
class Guess:
    """The command with placeholders in it, and what they stand for."""

    command: list[str]
    outputs: Outputs
    # The flag that makes the trainer keep its best model instead of its last.
    keeps_best: str | None
    env: dict[str, str] = field(default_factory=dict)
    parameters: list[dict[str, object]] = field(default_factory=list)
    given: dict[str, float | list[int]] = field(default_factory=dict)
    epochs: int | None = None


def guess(words: list[str]) -> Guess:
    if len(words) >= 3 and _SHELL_CALL.fullmatch(" ".join(words[:-1])):
        pieces = _SHELL_WORD.split(words[-1])
        found = _read(pieces[1::2], in_shell=True)
        pieces[1::2] = found.command
        found.command = [*words[:-1], "".join(pieces)]
    else:
        found = _read(words)
    found.command = [word.replace("$(", "$$(") for word in found.command]
    while len(found.command) > 1 and _VARIABLE.match(found.command[0]):
        name, _, found.env[name] = found.command.pop(0).partition("=")
    return found


def _read(words: list[str], *, in_shell: bool = False) -> Guess:
    # Each evaluation is then one step, and the number of steps depends on the batch size.
    evaluates_by_steps = re.search(r"eval(uation)?[_-]strategy[ =]steps", " ".join(words))
    flags = list(read_flags(words))
    found = Guess(list(words), find_outputs(flags), _keeps_best_model(flags))
    values = dict(found.outputs.per_trial)
    absorbed: set[int] = set()
    for flag in flags:
        if flag.name in found.given or len(flag.name) > MAX_NAME:
            continue
        if items := _list_of(flag, words):
            # A list's placeholder becomes several arguments only if it is a whole argument of the template.
            is_spread = not flag.value.startswith("[")
            if (space := list_range(flag.snake_name, items)) and not in_shell:
                found.parameters.append({"name": flag.name, **space})
                found.given[flag.name] = list(map(int, items))
                values[flag] = f"${{params.{flag.name}}}"
                absorbed.update(range(flag.place + 1, flag.place + len(items)) if is_spread else ())
            continue
        if not _NUMBER.fullmatch(flag.value):
            continue
        value, plain = int(flag.value) if flag.value.lstrip("-").isdigit() else float(flag.value), flag.snake_name
        if _EPOCHS.fullmatch(plain.removeprefix("trainer_")) and value >= 1:
            found.epochs = None if evaluates_by_steps else int(value)
        elif (space := search_range(plain, value)) and not (evaluates_by_steps and "batch" in plain):
            found.parameters.append({"name": flag.name, **space})
            found.given[flag.name] = value
            values[flag] = f"${{params.{flag.name}}}"
    for flag, text in values.items():
        found.command[flag.place] = words[flag.place].removesuffix(flag.value) + text
    found.command = [word for place, word in enumerate(found.command) if place not in absorbed]
    return found


def _list_of(flag: Flag, words: list[str]) -> list[str]:
    """The numbers in `--hidden 64 32` or `hidden=[64,32]`. It is empty for any other flag."""
    if flag.value.startswith("[") and flag.value != words[flag.place]:
        items = [item.strip() for item in flag.value.removeprefix("[").removesuffix("]").split(",")]
        return items if all(map(_NUMBER.fullmatch, items)) else []
    items = list(takewhile(_NUMBER.fullmatch, words[flag.place :]))
    # A whole number after a fraction is more likely an argument of its own.
    return items if len(items) > 1 and len({item.isdigit() for item in items}) == 1 else []


def _keeps_best_model(flags: list[Flag]) -> str | None:
    def is_on(flag: Flag) -> bool:
        return not (_OFF.fullmatch(flag.value) or _NEGATED.search(flag.snake_name))

    # An explicit choice, such as restore_best_weights=false, overrides what early stopping implies.
    deciding = [
        flag for flag in flags if _KEEPS_BEST.search(flag.snake_name) or (flag.snake_name, flag.value) == _SAVES_BEST
    ] or [flag for flag in flags if _STOPS_EARLY.search(flag.snake_name) or flag.value.endswith("EarlyStopping")]
    switched_off = [
        flag for flag in deciding if not is_on(flag) and re.search(r"(stop(ping)?|enabled?)$", flag.snake_name)
    ]
    return None if switched_off else next((flag.name for flag in deciding if is_on(flag)), None)
