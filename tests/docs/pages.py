"""Reads the code blocks of the manual, so that tests run what users copy."""

import re

from tests.harness.cluster import REPOSITORY

DOCS = REPOSITORY / "docs"


def blocks(page, language):
    """The page's fenced code blocks in that language, in order."""
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def patched(text, diff):
    """Applies a `diff` block, in which each removed line is followed by the lines that replace it."""
    for old, new in re.findall(r"^-(.*\n)((?:\+.*\n)+)", diff, re.MULTILINE):
        assert text.count(old) == 1, old
        text = text.replace(old, re.sub(r"(?m)^\+", "", new))
    return text
