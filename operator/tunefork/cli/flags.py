"""Guesses which of a command's flags are worth tuning, and over what range."""

import re
from dataclasses import dataclass, field

_FLAG = re.compile(r"(--?|\+*(?=[^=]*=))([A-Za-z][\w.-]{0,50})(?:=(.*))?", re.ASCII | re.DOTALL)
_VARIABLE = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
_NUMBER = re.compile(r"-?(\d{1,12}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_LENGTH = re.compile(r"(?:(?:n|num|max|total)_?)?(?:train_)?epochs?")
_LEFT_ALONE = re.compile(
    r"""(^|_) ( seed | state | workers? | threads? | jobs | j | n?procs? | n?nodes? | gpus? | devices? | cuda | port
      | rank | world | id | fold | version | verbose | verbosity | classes | labels | vocab | log | logging | print
      | save | eval | val | test | split | every | interval | freq | timeout | epochs? | steps | n?iters?
      | iterations | precision | bits | patience | limit | samples ) (_|$)""",
    re.VERBOSE,
)
_RATE = re.compile(r"(^|_)(lr|learning_rate|weight_decay|wd|eps|epsilon)$")
_SHARE = re.compile(r"drop|smoothing|ratio|fraction|prob")


@dataclass
class Guess:
    """The command with placeholders in it, and what they stand for."""

    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    parameters: list[dict[str, object]] = field(default_factory=list)
    given: dict[str, float] = field(default_factory=dict)
    epochs: int | None = None


def guess(words: list[str]) -> Guess:
    """Reads `--name 1`, `--name=1`, Hydra's `name=1`, and a shell's `NAME=1` before the program."""
    # Each evaluation is then a step, and how many there are depends on the size of a batch.
    evaluates_by_steps = re.search(r"eval(uation)?[_-]strategy[ =]steps", " ".join(words))
    found = Guess([word.replace("$(", "$$(") for word in words])
    for index, word in enumerate(words):
        if not (flag := _FLAG.fullmatch(word)):
            continue
        name, place = flag[2], index + (flag[3] is None)
        text = "".join(words[place : place + 1]) if flag[3] is None else flag[3]
        if not _NUMBER.fullmatch(text) or name in found.given:
            continue
        value = int(text) if text.lstrip("-").isdigit() else float(text)
        plain = re.sub(r"[.-]", "_", name.lower())
        if _LENGTH.fullmatch(plain.removeprefix("trainer_")) and value >= 1:
            found.epochs = None if evaluates_by_steps else int(value)
        elif (values := _values(plain, value)) and not (evaluates_by_steps and "batch" in plain):
            found.parameters.append({"name": name, **values})
            found.given[name] = value
            found.command[place] = f"{words[place].removesuffix(text)}${{params.{name}}}"
    while len(found.command) > 1 and _VARIABLE.match(found.command[0]):
        name, _, found.env[name] = found.command.pop(0).partition("=")
    return found


def _values(name: str, value: float) -> dict[str, object] | None:
    if value < 0 or (_LEFT_ALONE.search(name) and not re.search("warmup|lora|train_batch", name)):
        return None
    if _SHARE.search(name) and value < 1:
        return _floats(0, max(0.5, value))
    if value == 0:
        return None
    if _RATE.search(name) or value < 0.1:
        return _floats(value / 10, value * 10, log=True)
    if isinstance(value, int):
        if "batch" in name:
            return {"choice": sorted({max(value // 2, 1), value, value * 2})}
        return {"int": {"low": max(value // 2, 1), "high": value * 2} | ({"log": True} if value >= 16 else {})}
    if value < 1:  # A momentum or a discount, which must stay below 1.
        return _floats(max(1 - 5 * (1 - value), value / 2), min(1 - (1 - value) / 5, value * 2))
    return _floats(value / 2, value * 2)


def _floats(low: float, high: float, *, log: bool = False) -> dict[str, object]:
    bounds = {"low": float(f"{low:.12g}"), "high": float(f"{high:.12g}")}
    return {"float": bounds | ({"log": True} if log else {})}
