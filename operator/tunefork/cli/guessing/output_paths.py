"""Finds the paths that a training command writes to, and gives each trial its own."""

import re
from dataclasses import dataclass, field
from os.path import lexists  # Unlike Path.exists, it accepts a name of any length.

from tunefork.cli.guessing.flags import Flag

# One level deep, because some trainers create only the last folder of a path.
_TRIAL = "${study.name}-${trial.number}"
_FOLDER = r"(dir|directory|dirpath|dirname|folder|root)"
_PLACE = rf"({_FOLDER}|path|file|filename|filepath|prefix|uri)"
_WRITTEN = r"(outputs?|out|save|saved|saving|log|logs|logging|logger|results?|tensorboard|tb|dump|export|summary)"

_OUTPUT = re.compile(
    rf"""(^|_) ( {_WRITTEN} _? ((model|base|root|checkpoints?|ckpt)_)? {_PLACE}
      | (checkpoints?|ckpts?|chkpt|snapshots?|work|runs?|exp|experiments?|job|artifacts?|project|sweep|serialization
          |summaries) _? {_FOLDER}
      | (runs?|exp|experiments?|artifacts?) _? path
      | default_root_dir | dirpath | outputs? | out | outf | tensorboard_log ) $""",
    re.VERBOSE,
)
# These also take values that are not paths, as in `--log info` or `-o sgd`.
_OUTPUT_IF_PATH = re.compile(
    rf"(^|_){_WRITTEN}(_(model|checkpoint|ckpt|to))?$|^(o|project|checkpoints)$|(^|_)metrics_?{_PLACE}$"
)
_LOOKS_LIKE_A_PATH = re.compile(r"/|\.[A-Za-z]|^(log|run|check|ckpt|out|result|save|model|exp|weights)")
# Some trainers write to these, and others start from them.
_INPUT_OR_OUTPUT = re.compile(rf"(^|_)((checkpoint|ckpt)(_?{_PLACE})?|(model|weights)_?{_PLACE})$")
_RESUMES = re.compile(r"(^|_)(load|resume|restore)(_|$)")
_NO_OUTPUT = re.compile(
    r"(^|_)(init(?!_args)|pretrained|pretrain|teacher|from|input|cache|overwrite|no|use|or|config)(_|$)"
)
_NO_PATH = re.compile(
    r"|-|-?[.\d]*\d|/dev/(null|std\w+|fd/\d+)|true|false|none|null|auto|last|best|all|json|csv|text|stdout|stderr"
    r"|['\"]{2}|[\[{;&|<>()].*|(?!(s3|gs|file)://)\w+://.*",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"(?<=[^/.])(\.[A-Za-z][A-Za-z\d]{0,10}){1,2}$")
_WEIGHTS = re.compile(r"\.(pth?|ckpt|pkl|h5|keras|joblib|bin|safetensors|tar)$")


@dataclass
class Outputs:
    """The flags that name output paths: those that become each trial's own, and those that stay shared."""

    # Each flag's new value.
    per_trial: dict[Flag, str] = field(default_factory=dict)
    # Flags that were left as they are, although the trainer may write there.
    shared: list[Flag] = field(default_factory=list)


def find_outputs(flags: list[Flag]) -> Outputs:
    outputs = Outputs()
    paths = [flag for flag in flags if not (_NO_PATH.fullmatch(flag.value) or _NO_OUTPUT.search(flag.snake_name))]
    paths = [flag for flag in paths if not _RESUMES.search(flag.snake_name)]
    for flag in paths:
        name = flag.snake_name
        if _OUTPUT.search(name) or (_OUTPUT_IF_PATH.search(name) and _LOOKS_LIKE_A_PATH.search(flag.value)):
            outputs.per_trial[flag] = _own_path(flag)
    saves_elsewhere = any(not re.search(r"log|tensorboard", flag.snake_name) for flag in outputs.per_trial)
    for flag in paths:
        if flag in outputs.per_trial or not _INPUT_OR_OUTPUT.search(flag.snake_name):
            continue
        # TensorFlow's --model_dir is the output, and exists once the user has trained.
        if _is_still_to_be_written(flag) or (flag.snake_name == "model_dir" and not saves_elsewhere):
            outputs.per_trial[flag] = _own_path(flag)
        else:
            outputs.shared.append(flag)
    # With `--save runs/a --load runs/a`, a trial must not start from the weights of the user's own run.
    renamed = {flag.value: path for flag, path in outputs.per_trial.items()}
    outputs.per_trial |= {
        flag: renamed[flag.value] for flag in flags if _RESUMES.search(flag.snake_name) and flag.value in renamed
    }
    return outputs


def _is_still_to_be_written(flag: Flag) -> bool:
    """An input would exist here, unless it is a model's name on a hub or is in a folder of another machine."""
    is_path = _WEIGHTS.search(flag.value) or re.search(rf"(checkpoint|ckpt)_?{_PLACE}$|{_FOLDER}$", flag.snake_name)
    is_elsewhere = re.match(r"[/~$]|\w+://", flag.value) and not lexists(flag.value.rstrip("/").rpartition("/")[0])
    return bool(is_path) and not (lexists(flag.value) or is_elsewhere)


def _own_path(flag: Flag) -> str:
    """A file gets a name of its own in the same folder, and a folder gets a subfolder."""
    if "${trial.number}" in flag.value:
        return flag.value
    quote = flag.value[-1] if flag.value[-1] in "'\"" else ""  # Hydra's quotes reach the program.
    path, name = flag.value.removesuffix(quote), flag.snake_name
    extension = None if re.search(rf"{_FOLDER}$", name) else _EXTENSION.search(path)
    if extension or re.search(r"(file|filename|prefix)$", name):
        suffix = extension[0] if extension else ""
        return f"{path.removesuffix(suffix)}-{_TRIAL}{suffix}{quote}"
    return f"{path.rstrip('/')}/{_TRIAL}{'/' * path.endswith('/')}{quote}"
