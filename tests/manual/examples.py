"""The code blocks of the README, `docs/` with its guides, and the model cards."""

import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    page
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "models/*.md")
    for page in ROOT.glob(pattern)
)


def name_of(page):
    """Such as `history`, `guides/dj` or `models/deep`."""
    return page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/")


class Example(NamedTuple):
    page: str
    language: str
    text: str


EXAMPLES = [
    Example(name_of(page), language, dedent(text))
    for page in PAGES
    for language, text in re.findall(r"```(\w*)\n(.*?) *```", page.read_text("utf-8"), re.DOTALL)
]


def each(language):
    """Gives a test the `text` of each example in that language.

    The development page's examples are parts of the package, which test_development.py tries.
    """
    chosen = [e for e in EXAMPLES if e.language == language and e.page != "development"]
    assert chosen
    return pytest.mark.parametrize("text", [e.text for e in chosen], ids=[e.page for e in chosen])
