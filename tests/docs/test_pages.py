"""The manual's links, paths and excerpts match the repository."""

import re
import tomllib

import pytest

from tests.docs.pages import DOCS, blocks
from tests.harness import tools
from tests.harness.cluster import REPOSITORY
from tests.harness.programs import run_program

PAGES = sorted([*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md"), *REPOSITORY.glob("examples/**/*.md")])
PATH = re.compile(
    r"`((?:\.ci|\.github|benchmarks|charts|crds|docs|examples|operator/tunefork|schemas|tests)/[\w./-]*)`"
)


def test_every_link_and_anchor_leads_somewhere():
    run_program(tools.fetch("linters") / "lychee", "--offline", "--include-fragments", "--no-progress", *PAGES)


def test_every_path_into_the_repository_exists():
    named = [(page.name, path) for page in PAGES for path in PATH.findall(page.read_text())]
    assert named
    assert [(page, path) for page, path in named if not (REPOSITORY / path).exists()] == []


def test_every_page_is_in_the_sites_navigation():
    navigation = str(tomllib.loads((REPOSITORY / "zensical.toml").read_text())["project"]["nav"])
    pages = {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")}
    assert set(re.findall(r"'([^']+\.md)'", navigation)) == pages


@pytest.mark.parametrize(
    ("page", "language", "example"),
    [
        ("tutorial/first-study.md", "yaml", "digits/study.yaml"),
        ("how-to/hugging-face.md", "yaml", "huggingface/study.yaml"),
        ("how-to/hugging-face.md", "python", "huggingface/train.py"),
    ],
)
def test_a_page_quotes_its_example_exactly(page, language, example):
    source, quoted = (REPOSITORY / "examples" / example).read_text(), blocks(page, language)
    assert quoted
    assert [block for block in quoted if block not in source] == []
