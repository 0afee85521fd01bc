"""The ways in which a number is printed, as fragments of a verbose regular expression.

Repeats are possessive or bounded. That keeps matching linear, and stops a refused `0.35s` from
being accepted as `0.3`.
"""

import math

_UNSIGNED = r"(?> (?: [0-9]+ \.? [0-9]* | \. [0-9]+ ) (?: [eE] [-+]? [0-9]+ )? )"
_PLAIN = rf"(?> [-+]? (?: {_UNSIGNED} | (?ai: nan | inf (?: inity )? ) ) )"
_THOUSANDS = r"[1-9] [0-9]{0,2} (?: , [0-9]{3} (?! [0-9] ) )"
# A lone `1,234` is left out: it may have a decimal comma.
_GROUPED = rf"(?> [-+]? {_THOUSANDS} (?: (?: , [0-9]{{3}} )*+ \. [0-9]+ | (?: , [0-9]{{3}} )++ ) )"

NUMBER = rf"(?: {_GROUPED} | {_PLAIN} )"

# The start of a progress bar, from its percent sign: tqdm's `100%|###|`, or a rule drawn after a space.
BAR = r"% (?: \| [\ \#0-9\u2588-\u258f\ufffd]*+ \| | \ ++ (?: [\u2500\u2501\u2578\u2588] | \[ [=\#>]{2} ) )"
# In `62.5 (71.2)` the second number may be a running average, a deviation or the best so far.
_OPEN, _CLOSE = r"\ *+ [(\[] \ *+", r"\ *+ [)\]]"
_HAS_SECOND_NUMBER = rf"""
    (?: {_OPEN} {_PLAIN} {_CLOSE}
      | % {_OPEN} {_PLAIN} %? {_CLOSE}
      | %? {_OPEN} (?i: avg | average | mean | running ) \.? [\ :=]*+ {_PLAIN}
    )
"""
_A_CHANGE = r"[0-9.]++ %? \ *+ \( [-+]"

# Rejects digits that are followed by something that changes their meaning.
_IS_COMPLETE = r"""
    (?! \w                                          # 5k, 12ms, 1_000, 0x1f
      | [.,:'^*\u2019\u00a0\u202f\ufffd-] [0-9]     # 0,93  1.2.3  01:30  2024-01-01
      | \ ? / \ ? [0-9]                             # 93/100
      | \ [kKMBG] (?! [\w=:] )                      # 1.2 M
      | \ ? [x*\u00d7] \ ? 10                       # 1.5 x 10^-3
      | %? \ ? (?: -{1,2}> | \u2192 ) \ ? [-.0-9]   # 0.5 -> 0.4
    )
"""
_SPACED_THOUSANDS = r"[-+]? [0-9]{1,3} \  [0-9]{3} (?! [0-9/%] )"
_STANDS_ALONE = rf"""
    (?! {_SPACED_THOUSANDS} | [0-9]++ {BAR} | (?! {_A_CHANGE} ) {NUMBER} {_HAS_SECOND_NUMBER} )
"""
_SCALAR_TYPE = r"(?: \w{1,16} \. ){0,2} (?i: tensor | (?: device )? array | decimal | (?: float | int ) [0-9]* )"

VALUE = rf"""
    (?: {_STANDS_ALONE} (?P<bare> {NUMBER} ) {_IS_COMPLETE}
      | ["'] (?P<quoted> {NUMBER} ) %? ["']
      | \[ (?P<listed> {_PLAIN} ) \]
      | {_SCALAR_TYPE} \( [\['\ ]*+ (?P<wrapped> {_PLAIN} ) [\]']*+ (?= \) | ,\ ? [a-z_]++ = )
      | <tf\.Tensor:\ shape=\(\),\ dtype=\w++,\ numpy= (?P<eager> {_PLAIN} ) >
    )
"""

# A number with only a space before it must end a field. Otherwise it could be part of a sentence.
SPACED_VALUE = rf"""
    {_STANDS_ALONE} (?P<bare> {NUMBER} ) {_IS_COMPLETE}
    (?= %? \ *+ (?: $ | [\t,;|()\[\]\u00b1] | [-.] (?: \s | $ ) | \+/?- )
      | %? \ ++ (?: [^\W\d] [^\s=:]{{0,64}}+ [\ =:]++ ){{1,2}} {_PLAIN} (?! [a-z]{{3}} )
    )
"""

# Steps are usually integers, so `1,000` is a thousand here. `3/27` is step 3.
STEP = rf"(?P<step> (?> {_THOUSANDS}+ | {_UNSIGNED} ) ) (?! [\w%] | [.,] [0-9] | : [0-9]{{2}} (?! [0-9%] ) )"


def could_be_equal(first: str, second: str) -> bool:
    """Whether two printed numbers could be one value, each rounded in its own way."""
    one, other = float(first), float(second)
    if one == other or not (math.isfinite(one) and math.isfinite(other)):
        return repr(one) == repr(other)
    return abs(one - other) <= 0.500001 * max(_precision(first), _precision(second))


def _precision(number: str) -> float:
    """The place value of the last printed digit, such as 0.01 for `3.14`."""
    digits, _, exponent = number.lower().partition("e")
    return 0.1 ** len(digits.partition(".")[2]) * float(f"1e{exponent or 0}")
