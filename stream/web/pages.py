"""The desk's and the overlay's files.

An overlay's options, as people type them, and its page.
"""

import html
import json
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from ..errors import GenrestreamError

FOLDER = Path(__file__).parent / "static"
PAGES = {"/": "desk.html", "/overlay": "overlay.html", "/send": "send.html"}
_TYPES = {".js": "text/javascript", ".css": "text/css"}
ASSETS = {file.name: _TYPES[file.suffix] for file in FOLDER.iterdir() if file.suffix in _TYPES}


@cache
def web_file(name: str) -> str:
    return (FOLDER / name).read_text("utf-8")


def as_one_file(page: str) -> str:
    page = re.sub(
        r'<link rel="stylesheet" href="web/(.+?)">',
        lambda link: f"<style>\n{web_file(link[1])}</style>",
        page,
    )
    return re.sub(
        r'<script type="module" src="web/(.+?)">',
        lambda script: f'<script type="module">\n{_bundled(script[1])}',
        page,
    )


def _bundled(module: str) -> str:
    """A module with those that it imports in their place. They import none in turn."""
    pattern = r'^import .* from "\./(.+)";$'
    return re.sub(pattern, lambda line: web_file(line[1]), web_file(module), flags=re.M)


LAYOUTS = ("card", "bar", "text")
FIELDS = ("genre", "confidence", "bpm", "key", "title")
ALIASES = {"centre": "center", "middle": "center", "style": "genre", "tempo": "bpm"}
SMALLEST_PX, LARGEST_PX = 8, 400


def _words(text: str) -> list[str]:
    return [ALIASES.get(word, word) for word in re.findall(r"[^\s,;+_-]+", text.casefold())]


def _layout(text: str) -> str | None:
    return next((layout for layout in LAYOUTS if _words(text) == [layout]), None)


def _position(text: str) -> str | None:
    words = _words(text)
    rows = [word for word in words if word in ("top", "bottom")]
    columns = [word for word in words if word in ("left", "center", "right")]
    fits = len(rows) == 1 and len(rows + columns) == len(words) <= 2
    return "-".join(rows + (columns or ["center"])) if fits else None


def _size(text: str) -> str | None:
    size = re.fullmatch(r"\s*([0-9]{1,3}(?:\.[0-9]+)?) ?(?:px)?\s*", text, re.IGNORECASE)
    return size[1] if size and SMALLEST_PX <= float(size[1]) <= LARGEST_PX else None


def _fields(text: str) -> str | None:
    return ",".join(_words(text)) if set(_words(text)) <= set(FIELDS) else None


def _colour(text: str) -> str | None:
    digits = text.strip().removeprefix("#").lower()
    return digits if re.fullmatch("[0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8}", digits) else None


OPTIONS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "layout": (_layout, f"one of {', '.join(LAYOUTS)}"),
    "position": (_position, "top or bottom, and left, center or right, such as top-right"),
    "size": (_size, f"{SMALLEST_PX} to {LARGEST_PX} pixels"),
    "fields": (_fields, f"any of {','.join(FIELDS)}"),
    **dict.fromkeys(("text", "accent", "background"), (_colour, "a colour such as ffcc00")),
}


def read_options(given: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Those that are plain, in one spelling, and what is wrong with the others."""
    options, problems = {}, []
    for name, text in ((name.casefold(), text) for name, text in given.items()):
        if name in OPTIONS and (value := OPTIONS[name][0](text)):
            options[name] = value
        elif name in OPTIONS:
            problems.append(f"`{name}` takes {OPTIONS[name][1]}, and not {text[:40]!r}")
        elif name != "source" and (meant := get_close_matches(name[:20], [*OPTIONS, "source"], 1)):
            problems.append(f"option {name[:20]!r} is unknown: is it `{meant[0]}`?")
    return options, problems


def overlay_page(options: dict[str, str]) -> str:
    marked = f'<body data-options="{html.escape(json.dumps(options))}">'
    return web_file(PAGES["/overlay"]).replace("<body>", marked)


def overlay_file(address: str, given: Mapping[str, str]) -> str:
    """One file, which acts as if it had been loaded from `address`. Raises GenrestreamError."""
    options, problems = read_options(given)
    if problems:
        raise GenrestreamError(problems[0])
    page = as_one_file(overlay_page(options))
    return page.replace("<body ", f'<body data-address="{html.escape(address)}" ', 1)
