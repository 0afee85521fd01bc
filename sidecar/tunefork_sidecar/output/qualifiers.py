"""Decides whether the words before a name make it another metric, as `train` does to `loss`.

Losses can have any name, so any word qualifies a plain name unless the word is known to be neutral.
A name such as `val_loss` already says what it measures, so only a known word, such as `best`, qualifies it.
"""

import re

LOG_LEVELS = "trace|debug|info|notice|success|warn|warning|error|critical"
_NEUTRAL = re.compile(
    rf"""
      {LOG_LEVELS} | root | main | trainer | __\w+__ | \w+ (?: \. \w+ )+ | am | pm | utc
    | final | current | latest | done | finished | completed? | ended | achieved | reached | got
    | report (?: ed | ing )? | results? | metrics? | scores | stats | summary | objectives?
    | logs | data | extra | fields | values | payload | best_word | message | msg | outputs?
    | (?: epoch | step | iter | iteration | round | trial | rank | worker ) s? [-_]? [0-9]*
    | and | with | the | has | gives | m?s | secs? | seconds | it/s | s/it
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SUMMARISING = re.compile(
    r"""
      best | worst | top .* | max (?: imum )? | min (?: imum )? | highest | lowest | peak
    | mean | avg | average | median | std | total | sum | running | moving | smoothed | cumulative
    | previous | prev | prior | last | old | initial | starting | baseline | reference | teacher | ema | swa
    | target | goal | threshold | expected | predicted | required | delta | diff | batch | log
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STARTS_WITH_SPLIT = re.compile(r"(?:val|valid|validation|eval|test|dev|train|training)[-_/. ]", re.IGNORECASE)
_LAST_WORD = re.compile(r"(?<![\w/.=-]) ( (?i:top) \ [0-9]+ | [^\W\d] (?: [-/.']? \w )*+ \.? ) \s++ \Z", re.VERBOSE)
_BEST = re.compile(r"(?<![\w/.=-]) best (?! [\w/)=-] | \.\w )", re.VERBOSE | re.IGNORECASE)
_TRAIN_LABEL = re.compile(r"(?<![\w/.=-]) (train (?:ing)?) [\s:|\])>-]++ \Z", re.VERBOSE | re.IGNORECASE)
LOG_LEVEL = re.compile(rf"\b(?:{LOG_LEVELS.upper()})\b")
# These words end the effect of `best`, as in `best loss=0.2, current loss=0.3`.
CURRENT = re.compile(r"\b(?:current|latest|now|this)\b", re.IGNORECASE)
_ANOTHER_STEP = re.compile(
    r"\b (?: per | max | total | next | previous | prev | since | until | from | every ) \s++ \Z",
    re.VERBOSE | re.IGNORECASE,
)


def qualifies(word: str, name: str) -> bool:
    """Whether `word`, standing before `name` or enclosing it as a key, makes it another metric."""
    if _STARTS_WITH_SPLIT.match(name):
        return bool(_SUMMARISING.fullmatch(word))
    return not _NEUTRAL.fullmatch(word)


def find_best(before: str) -> str | None:
    """The word `best` as this text spells it, if it is there."""
    found = _BEST.search(before)
    return found[0] if found else None


def label(before: str) -> str | None:
    """The `best` of `New best model:` or the `train` of `[train]`, which apply to a name even after punctuation."""
    if best_word := find_best(before):
        return best_word
    # After a log level, `train:` is the name of the logger.
    if (train := _TRAIN_LABEL.search(before)) and not LOG_LEVEL.search(before):
        return train[1]
    return None


def qualified(before: str, name: str) -> str:
    """`name` with its qualifier, such as `train loss`, if the text `before` it has one. Otherwise just `name`."""
    if last := _LAST_WORD.search(before):
        word = last[1]
        # A full stop ends a sentence, unless it ends an abbreviation such as `Avg.` or `Val.`
        ends_sentence = word.endswith(".") and len(word) > len("valid.")
        if not ends_sentence and qualifies(word.rstrip("."), name):
            best_word = find_best(before[: last.start()])
            return f"{best_word} {word} {name}" if best_word else f"{word} {name}"
    heading = label(before)
    return f"{heading} {name}" if heading and qualifies(heading, name) else name


def is_current_step(before: str) -> bool:
    """Whether the unit after this text gives the current step, unlike `best epoch` or `per epoch`."""
    return not (_BEST.search(before) or _ANOTHER_STEP.search(before))
