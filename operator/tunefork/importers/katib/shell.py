"""Builds the shell command that runs a Katib trainer."""

import posixpath
import re
import shlex

_SHELL = re.compile(r"(ba|da|a|z|k|mk|fi|t?c)?sh")
_PYTHON = re.compile(r"python[\d.]*")
_OPTION = re.compile(r"[-+][A-Za-z]+|--[a-z-]*")
_TAKES_A_VALUE = re.compile(r"[-+][A-Za-z]*[oO][A-Za-z]*|--rcfile|--init-file|-[WX]")
_SCRIPT_FLAG = re.compile(r"-[A-Za-z]*c[A-Za-z]*|--command")
_PLAIN_WORDS = re.compile(r"[\w./-]+(\0[\w./=:,-]+)*")
_KATIBS_SHELLS = (["sh", "-c"], ["bash", "-c"])


def as_katib_runs(words: list[str]) -> list[str]:
    """Katib joins the words with spaces, unquoted, and gives them to a shell."""
    shell, words = (words[0], words[2:]) if words[:2] in _KATIBS_SHELLS else ("sh", words)
    return [shell, "-c", " ".join(words)]


def with_whole_script(words: list[str]) -> list[str] | None:
    """The command with its script as one argument, or None if it has no script that joining would split."""
    if all(map(_OPTION.fullmatch, words[0].split()[1:])):
        words = [*words[0].split(), *words[1:]]
    for start, word in enumerate(words):
        program = posixpath.basename(word)
        is_python = bool(_PYTHON.fullmatch(program))
        if not (is_python or _SHELL.fullmatch(program)) or (place := _script_place(words, start)) is None:
            continue
        script = words[place:]
        # As in `--shell bash -c config.yaml`.
        if start and re.match(r"--?\w", words[start - 1]) and " " not in script[0]:
            continue
        if words[:2] not in _KATIBS_SHELLS and _is_quoted(" ".join(script)):
            return None  # The script is already quoted, so joining keeps it whole.
        if not (is_python or _reads_arguments(script)):
            script = [" ".join(script)]
        wrapper, call = words[:start], [*words[start:place], *script]
        if not wrapper or _PLAIN_WORDS.fullmatch("\0".join(wrapper)):
            return wrapper + call
        return ["sh", "-c", " ".join([*wrapper, '"$@"']), "sh", *call]
    return None


def _script_place(words: list[str], start: int) -> int | None:
    """The index of the first word after the program's options, if -c is among them."""
    place, has_script = start + 1, False
    while place < len(words) and _OPTION.fullmatch(option := words[place]):
        has_script = has_script or bool(_SCRIPT_FLAG.fullmatch(option))
        place += 2 if _TAKES_A_VALUE.fullmatch(option) else 1
    return place if has_script and place < len(words) else None


def _is_quoted(script: str) -> bool:
    try:
        return script.startswith(("'", '"')) and len(shlex.split(script)) == 1
    except ValueError:
        return False


def _reads_arguments(words: list[str]) -> bool:
    """Whether the words after a shell's script are its $0, $1 and so on, rather than the rest of it."""
    script = re.sub(r"'[^']*'", "", words[0])
    if re.search(r"\$\{?0", script):
        return True
    return bool(re.search(r"\$\{?[1-9@*]", script)) and not re.match(r"--?\w", "".join(words[1:2]))
