"""Finds which data a number is about: the training, validation or test split."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tunefork_sidecar.output.qualifiers import LOG_LEVEL, LOG_LEVELS

TRAINING, VALIDATION, TEST = "training", "validation", "test"

_WORD = r"""
    (?: train (?: ing | _inner )? | val (?: id (?: ation | ating )? )? | eval (?: uation | uating )? | dev
      | test (?: ing )? | hold -? out | held - out )
"""
_LABEL = re.compile(
    rf"""
    (?= [tveh] | dev ) (?<! [\w/.@-] ) (?P<word> {_WORD} )
    (?: [\ _-]? (?: (?: data )? (?: set | loader ) | data | subset | split | phase ) )?+
    (?! [\w@=] | [./] \w | - [^\W\d] | 's | ["'] \s*+ : )    # a path, a name or a key
    (?! \ (?: time | took | samples | examples | size | batches | speed | steps ) \b )
    (?P<ema> \ \(? ema \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_HEADING = re.compile(
    rf"""
    ^ (?: \ *+ (?P<rule> [-=*\#\[] ) [-=*\#>\ ]*+ | \ *+ ) (?P<word> {_WORD} ) (?: \ (?: set | results | metrics ) )*+
    (?(rule) [-=*\#\]:\ ]*+ | : \ *+ ) $
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_IN_NAME = re.compile(rf"(?<! [^\W_] ) {_WORD} (?! [^\W\d_] )", re.VERBOSE | re.IGNORECASE)
# Here `train` names the program or its logger, and not the training data.
_BEFORE_PROGRAM = re.compile(
    rf"\b (?: (?: of | after | before | finished | completed | done ) \ | (?: {LOG_LEVELS} ) : ) \Z",
    re.VERBOSE | re.IGNORECASE,
)
_AFTER_PROGRAM = re.compile(
    rf"\ (?: is \ )? (?: finished | complete | done | ended | stopped ) | \W{{1,4}} (?-i: {LOG_LEVELS.upper()} ) \b",
    re.VERBOSE | re.IGNORECASE,
)
_FIELD = re.compile(
    r"""(?: = | ["'] : | \b (?: phase | split | mode | stage | set | subset | dataset ) : | \b on (?: \ the )? | \( )
        \ ? ["']? \Z
    """,
    re.VERBOSE,
)
_INTRODUCES = re.compile(r":|\s++(?:->|\w)")
_QUALITY = rf"""
    (?<! [^\W_] )
    (?: loss | acc (?: uracy )? | err (?: or )? | f1 | precision | recall | (?: roc_? )? auc | auroc | m?ap | m?iou
      | dice | r?mse | mae | mape | r2 | ppl | perplexity | bleu | rouge \w? | [wc]er | score | reward | top
    ) (?: [@_-]? [0-9]+ )? (?: [_/.] {_WORD} )?
"""
_QUALITY_METRIC = re.compile(rf"{_QUALITY} \Z", re.VERBOSE | re.IGNORECASE)
SPACED_QUALITY_METRIC = re.compile(rf"{_QUALITY} [\ \t]", re.VERBOSE | re.IGNORECASE)


class Split(NamedTuple):
    """What a line says about the data behind a number."""

    # TRAINING, VALIDATION or TEST, perhaps followed by ` (EMA)`. Empty if the line does not say.
    kind: str = ""
    # The printed word, which is put before the name: the `val` of `val Acc`.
    word: str = ""
    # The split comes only from a heading or from another name on the line, as in `val_loss=0.3 acc=0.9`.
    is_implied: bool = False


NO_SPLIT = Split()


class _Label(NamedTuple):
    start: int
    split: Split
    # Like `split=val` or `(val)`, it applies to the whole line, wherever it stands.
    is_field: bool
    # Like `val:`, it applies only to what follows.
    introduces: bool


@lru_cache(maxsize=1024)
def split_in_name(name: str) -> Split:
    """The split that a name such as `val_loss` or `loss/train` states by itself."""
    found = _IN_NAME.search(name)
    return Split(_kind(found[0]), found[0], is_implied=True) if found else NO_SPLIT


@lru_cache(maxsize=1024)
def is_quality_metric(name: str) -> bool:
    """Whether a name is a usual one for a model's quality, as `f1` is and `batch_size` is not."""
    return bool(_QUALITY_METRIC.search(name))


def splits_of(line: str, names: Sequence[str], starts: Sequence[int]) -> list[Split]:
    """The split of each name, given where its number starts. A name that contains its split gets NO_SPLIT."""
    labels = _labels(line, starts)
    found = _labelled(labels, starts) if labels else _implied(names)
    return [NO_SPLIT if split_in_name(name).kind else split for name, split in zip(names, found, strict=True)]


def heading_split(earlier_lines: str) -> Split:
    """The split of the last heading, such as `Validation:` or `=== Test ===`, on a line of its own."""
    words = [heading["word"] for heading in _HEADING.finditer(earlier_lines)]
    return Split(_kind(words[-1]), is_implied=True) if words else NO_SPLIT


def _kind(word: str) -> str:
    lower = word.lower()
    return TRAINING if lower.startswith("train") else TEST if lower.startswith("test") else VALIDATION


def _labels(line: str, starts: Sequence[int]) -> list[_Label]:
    labels = []
    for match in _LABEL.finditer(line):
        kind, word = _kind(match["word"]), match["word"]
        before = line[max(0, match.start() - 16) : match.start()]
        if kind == TRAINING and (_BEFORE_PROGRAM.search(before) or _AFTER_PROGRAM.match(line, match.end())):
            continue
        is_field = bool(_FIELD.search(before))
        introduces = not is_field and bool(_INTRODUCES.match(line, match.end()))
        if match["ema"]:
            kind, word = f"{kind} (EMA)", f"{word} {match['ema'][-3:]}"
        labels.append(_Label(match.start(), Split(kind, word), is_field, introduces))
    # In `INFO - train - acc=0.9 (val)`, `train` is the logger's name and not a split.
    is_overruled = len(labels) == 2 and labels[0].start < starts[0] <= starts[-1] < labels[1].start
    if is_overruled and not labels[1].introduces and LOG_LEVEL.search(line, 0, labels[0].start):
        return labels[1:]
    return labels


def _labelled(labels: list[_Label], starts: Sequence[int]) -> list[Split]:
    """The split of each number. A label may stand before it, or after it as in `acc=0.9 (train), acc=0.8 (val)`."""
    positions = [label.start for label in labels]
    is_one_field = len({label.split.kind for label in labels}) == 1 and labels[0].is_field
    may_follow = positions[0] > starts[0] and (is_one_field or positions[-1] > starts[-1])
    splits = []
    for start in starts:
        place = bisect_right(positions, start)
        if may_follow and place < len(labels) and not labels[place].introduces:
            splits.append(labels[place].split)
        else:
            splits.append(labels[place - 1].split if place else NO_SPLIT)
    return splits


def _implied(names: Sequence[str]) -> list[Split]:
    """With `val_loss` on its line, `acc` is about the same data. With `val_acc` there too, it is not."""
    explicit = {name: split for name in names if (split := split_in_name(name)).kind and is_quality_metric(name)}
    stems = {_IN_NAME.sub("", name).strip("_-/. ") for name in explicit}
    if len({split.kind for split in explicit.values()}) != 1 or not stems.isdisjoint(names):
        return [NO_SPLIT] * len(names)
    # `loss=0.5 val_acc=0.9` is most often a training loss, so an earlier name is never called `val loss`.
    split = next(iter(explicit.values()))._replace(word="")
    splits = []
    for name in names:
        split = explicit.get(name, split)
        splits.append(split if is_quality_metric(name) else NO_SPLIT)
    return splits
