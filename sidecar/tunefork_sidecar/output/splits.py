"""Finds which data a number is about: the training, validation or test split."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tunefork_sidecar.output.qualifiers import LOG_LEVELS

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
_LEVEL = re.compile(rf"\b(?:{LOG_LEVELS.upper()})\b")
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
_MEASURE = re.compile(rf"{_QUALITY} \Z", re.VERBOSE | re.IGNORECASE)
_SPACED_MEASURE = re.compile(rf"{_QUALITY} [\ \t]", re.VERBOSE | re.IGNORECASE)


class Split(NamedTuple):
    # TRAINING, VALIDATION or TEST, perhaps followed by ` (EMA)`. Empty if the line does not say.
    data: str = ""
    # The printed word, which is put before the name: the `val` of `val Acc`.
    word: str = ""
    # Only a heading says so, or a neighbour's name, as in `val_loss=0.3 acc=0.9`.
    is_implied: bool = False


UNSAID = Split()


class _Label(NamedTuple):
    start: int
    split: Split
    # Like `split=val` or `(val)`, it is about the whole line even from its middle.
    is_field: bool
    # Like `val:`, it is only about what follows.
    introduces: bool


@lru_cache(maxsize=1024)
def named_split(name: str) -> Split:
    """The split that a name such as `val_loss` or `loss/train` states by itself."""
    found = _IN_NAME.search(name)
    return Split(_data(found[0]), found[0], is_implied=True) if found else UNSAID


@lru_cache(maxsize=1024)
def is_measure(name: str) -> bool:
    """Whether a name is a usual one for a model's quality, as `f1` is and `batch_size` is not."""
    return bool(_MEASURE.search(name))


def has_spaced_measure(line: str) -> bool:
    return bool(_SPACED_MEASURE.search(line))


def splits_of(line: str, names: Sequence[str], starts: Sequence[int]) -> list[Split]:
    """The split of each name, given where its number starts. A name that states its own gets none."""
    labels = _labels(line, starts)
    found = _labelled(labels, starts) if labels else _implied(names)
    return [UNSAID if named_split(name).data else split for name, split in zip(names, found, strict=True)]


def heading_split(earlier_lines: str) -> Split:
    """The split of the last heading, such as `Validation:` or `=== Test ===`, on a line of its own."""
    words = [heading["word"] for heading in _HEADING.finditer(earlier_lines)]
    return Split(_data(words[-1]), is_implied=True) if words else UNSAID


def _data(word: str) -> str:
    lower = word.lower()
    return TRAINING if lower.startswith("train") else TEST if lower.startswith("test") else VALIDATION


def _labels(line: str, starts: Sequence[int]) -> list[_Label]:
    labels = []
    for match in _LABEL.finditer(line):
        data, word = _data(match["word"]), match["word"]
        before = line[max(0, match.start() - 16) : match.start()]
        if data == TRAINING and (_BEFORE_PROGRAM.search(before) or _AFTER_PROGRAM.match(line, match.end())):
            continue
        is_field = bool(_FIELD.search(before))
        introduces = not is_field and bool(_INTRODUCES.match(line, match.end()))
        if match["ema"]:
            data, word = f"{data} (EMA)", f"{word} {match['ema'][-3:]}"
        labels.append(_Label(match.start(), Split(data, word), is_field, introduces))
    # In `INFO - train - acc=0.9 (val)`, the first is the logger's name after all.
    is_overruled = len(labels) == 2 and labels[0].start < starts[0] <= starts[-1] < labels[1].start
    if is_overruled and not labels[1].introduces and _LEVEL.search(line, 0, labels[0].start):
        return labels[1:]
    return labels


def _labelled(labels: list[_Label], starts: Sequence[int]) -> list[Split]:
    """Labels stand before their numbers, or after them as in `acc=0.9 (train), acc=0.8 (val)`."""
    positions = [label.start for label in labels]
    is_one_field = len({label.split.data for label in labels}) == 1 and labels[0].is_field
    may_follow = positions[0] > starts[0] and (is_one_field or positions[-1] > starts[-1])
    splits = []
    for start in starts:
        place = bisect_right(positions, start)
        if may_follow and place < len(labels) and not labels[place].introduces:
            splits.append(labels[place].split)
        else:
            splits.append(labels[place - 1].split if place else UNSAID)
    return splits


def _implied(names: Sequence[str]) -> list[Split]:
    """With `val_loss` on its line, `acc` is about the same data. With `val_acc` there too, it is not."""
    stating = {name: split for name in names if (split := named_split(name)).data and is_measure(name)}
    stems = {_IN_NAME.sub("", name).strip("_-/. ") for name in stating}
    if len({split.data for split in stating.values()}) != 1 or not stems.isdisjoint(names):
        return [UNSAID] * len(names)
    # `loss=0.5 val_acc=0.9` is most often a training loss, so an earlier name is never called `val loss`.
    split = next(iter(stating.values()))._replace(word="")
    splits = []
    for name in names:
        split = stating.get(name, split)
        splits.append(split if is_measure(name) else UNSAID)
    return splits
