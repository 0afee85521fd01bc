"""Chooses a search range from a flag's name and the user's value. The range always holds that value."""

import math
import re
from collections.abc import Callable

Range = dict[str, object]

# What is no hyperparameter: the machine, the logging, the data and the length of the training.
_LEFT_ALONE = re.compile(
    r"""(^|_) ( seed | state | workers? | threads? | jobs | j | n?procs? | process(es)? | n?nodes? | machines | gpus?
      | devices? | cuda | port | rank | world | id | index | fold | version | verbose | verbosity | classes | labels
      | vocab | log | logging | print | save | eval | evaluation | val | valid | validate | test | split | every
      | interval | freq | timeout | epochs? | steps | n?iters? | iterations | timesteps | episodes | precision | bits
      | patience | limit | samples | early_?stop\w* | od | best | keep | prefetch | cache | memory | debug | profile
      | max_updates? | max_tokens | max_time | len | length | positions | block_size | imgsz | resolution | chans
      | (img|image|input|crop|resize)_?size | (grad|gradient)_?accum\w* | accumulate\w* | beams? | select | offline
      | parallel | n_?heads? | heads ) (_|$)""",
    re.VERBOSE,
)
# These are tuned although their names have one of the words above.
_TUNED = re.compile(r"warmup_(steps|updates|iters|epochs)|lora_rank|(train|device|gpu)_batch|min_samples")
# These hardly matter, or follow from the learning rate.
_SECOND_ORDER = re.compile(r"(^|_)((min|warmup|warmup_init|end|final)_lr|lr_(min|end))$")
_WIDTH = r"hidden|embd|embed|width|units|channels|d_model|(^|_)dim$"


def list_range(name: str, items: list[str]) -> Range | None:
    """The widths of several layers are halved or doubled together. Any other list is not worth tuning."""
    if not (re.search(rf"{_WIDTH}|(^|_)(layers|layer_sizes|dims)$", name) and all(map(str.isdigit, items))):
        return None
    widths = list(map(int, items))
    if not all(map(_doubled, widths)):
        return None
    return {"choice": [[each // 2 for each in widths], widths, [each * 2 for each in widths]]}


def search_range(name: str, value: float) -> Range | None:
    """None if the flag is not worth tuning. `name` is in snake case."""
    if value < 0 or _SECOND_ORDER.search(name) or (_LEFT_ALONE.search(name) and not _TUNED.search(name)):
        return None
    for pattern, rule in _KINDS:
        if re.search(pattern, name) and (found := rule(value)):
            return found
    return _by_size(value)


def _floats(low: float, high: float, *, log: bool = False) -> Range:
    bounds = {"low": float(f"{low:.12g}"), "high": float(f"{high:.12g}")}
    return {"float": bounds | ({"log": True} if log else {})}


def _rate(value: float) -> Range | None:
    return _floats(value / 10, value * 10, log=True) if value else None


def _learning_rate(value: float) -> Range | None:
    """Boosting refuses a rate above 1."""
    return _floats(value / 10, min(value * 10, 1), log=True) if 0 < value < 1 else _rate(value)


def _from_zero(usual_high: float) -> Callable[[float], Range | None]:
    """For a share that may be 0. The range grows if the user's value is near its end."""
    return lambda value: _floats(0, max(usual_high, min(1.5 * value, (1 + value) / 2))) if value < 1 else None


def _near_one(value: float) -> Range | None:
    """The distance from 1 is what matters."""
    return _floats(max(1 - 5 * (1 - value), value / 2), 1 - (1 - value) / 5) if 0.5 <= value < 1 else None


def _most_of(value: float) -> Range | None:
    return _floats(0.5 if value > 0.5 else value / 2, 1) if 0 < value <= 1 else None


def _powers_of_two(value: float) -> Range | None:
    if not isinstance(value, int) or value < 1:
        return None
    nearest = 2 ** round(math.log2(value))
    return {"choice": sorted({max(nearest // 2, 1), nearest, nearest * 2, value})}


def _doubled(value: float) -> Range | None:
    """A width, which must stay a multiple of the number of attention heads or of groups."""
    return (
        {"choice": [value // 2, value, value * 2]} if isinstance(value, int) and value >= 8 and value % 2 == 0 else None
    )


def _warmup(value: float) -> Range | None:
    return {"int": {"low": max(value // 4, 1), "high": value * 2}} if isinstance(value, int) and value else None


# The first whose pattern matches, and whose rule accepts the value, decides.
_KINDS: list[tuple[str, Callable[[float], Range | None]]] = [
    (r"(^|_)(lr0?|learning_?rate|eta)$", _learning_rate),
    (r"(^|_)(weight_?decay|wd|eps|epsilon|l1|l2|(?<!gae_)lambda|reg_\w+|c)$", _rate),
    (r"momentum|beta_?[12]?$|gamma|discount|decay|rho$|gae_lambda", _near_one),
    (r"subsample|colsample|(bagging|feature)_fraction", _most_of),
    (r"smoothing|warmup_(ratio|fraction|proportion)", _from_zero(0.2)),
    (r"drop|prob$|(^|_)p$|mask_(ratio|rate)", _from_zero(0.5)),
    (r"batch|^(b|bs|bsz)$|lora_(r|rank|alpha)$", _powers_of_two),
    (r"warmup", _warmup),
    (_WIDTH, _doubled),
]


def _by_size(value: float) -> Range | None:
    """For any other name. A 0 usually switches a feature off, and so may a 1 switch one on."""
    if value == 0 or (value == 1 and isinstance(value, int)):
        return None
    if isinstance(value, int):
        return {"int": {"low": max(value // 2, 1), "high": value * 2} | ({"log": True} if value >= 16 else {})}
    if value < 0.1:
        return _rate(value)
    return _floats(value / 2, min(value * 2, (1 + value) / 2) if value < 1 else value * 2)
