"""Builds the pages from the files in `static/`, including the overlay with its options."""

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
LAYOUTS = ("card", "bar", "text")
FIELDS = ("genre", "confidence", "bpm", "key", "title")
ALIASES = {"centre": "center", "middle": "center", "style": "genre", "tempo": "bpm"}
SMALLEST_PX, LARGEST_PX = 8, 400


@cache
def read_static(name: str) -> str:
    """Return the text of a file in `static/`, which is read only once."""
    return (FOLDER / name).read_text("utf-8")


def _words(text: str) -> list[str]:
    """Split an option's value into lower-case words, with aliases replaced."""
    return [ALIASES.get(word, word) for word in re.findall(r"[^\s,;+_-]+", text.casefold())]


def _parse_layout(text: str) -> str | None:
    return next((layout for layout in LAYOUTS if _words(text) == [layout]), None)


def _parse_position(text: str) -> str | None:
    words = _words(text)
    rows = [word for word in words if word in ("top", "bottom")]
    columns = [word for word in words if word in ("left", "center", "right")]
    fits = len(rows) == 1 and len(rows + columns) == len(words) <= 2
    return "-".join(rows + (columns or ["center"])) if fits else None


def _parse_size(text: str) -> str | None:
    size = re.fullmatch(r"\s*([0-9]{1,3}(?:\.[0-9]+)?) ?(?:px)?\s*", text, re.IGNORECASE)
    return size[1] if size and SMALLEST_PX <= float(size[1]) <= LARGEST_PX else None


def _parse_fields(text: str) -> str | None:
    return ",".join(_words(text)) if set(_words(text)) <= set(FIELDS) else None


def _parse_colour(text: str) -> str | None:
    digits = text.strip().removeprefix("#").lower()
    return digits if re.fullmatch("[0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8}", digits) else None


# For each option: a parser that returns its standard spelling or None, and what it accepts.
OPTIONS: dict[str, tuple[Callable[[str], str | None], str]] = {
    "layout": (_parse_layout, f"one of {', '.join(LAYOUTS)}"),
    "position": (_parse_position, "top or bottom, and left, center or right, such as top-right"),
    "size": (_parse_size, f"{SMALLEST_PX} to {LARGEST_PX} pixels"),
    "fields": (_parse_fields, f"any of {','.join(FIELDS)}"),
    **dict.fromkeys(("text", "accent", "background"), (_parse_colour, "a colour such as ffcc00")),
}


def parse_overlay_options(raw_options: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the valid overlay options in standard spelling, and a message for each mistake.

    An unknown name counts as a mistake only if it resembles the name of an option.
    """
    options, problems = {}, []
    for name, text in ((name.casefold(), text) for name, text in raw_options.items()):
        if name in OPTIONS and (value := OPTIONS[name][0](text)):
            options[name] = value
        elif name in OPTIONS:
            problems.append(f"`{name}` takes {OPTIONS[name][1]}, and not {text[:40]!r}")
        elif name != "source" and (
            similar := get_close_matches(name[:20], [*OPTIONS, "source"], 1)
        ):
            problems.append(f"option {name[:20]!r} is unknown: is it `{similar[0]}`?")
    return options, problems


def overlay_page(options: dict[str, str]) -> str:
    """Return the overlay's HTML, with parsed options embedded for its script to read."""
    body_tag = f'<body data-options="{html.escape(json.dumps(options))}">'
    return read_static(PAGES["/overlay"]).replace("<body>", body_tag)


def overlay_file(address: str, raw_options: Mapping[str, str]) -> str:
    """Return the overlay as one HTML file that behaves as if it were loaded from the URL `address`.

    Raises GenrestreamError if an option is not valid.
    """
    options, problems = parse_overlay_options(raw_options)
    if problems:
        raise GenrestreamError(problems[0])
    page = _inline_assets(overlay_page(options))
    return page.replace("<body ", f'<body data-address="{html.escape(address)}" ', 1)


def _inline_assets(page: str) -> str:
    """Return an HTML page with its style sheets and scripts embedded in it."""
    page = re.sub(
        r'<link rel="stylesheet" href="web/(.+?)">',
        lambda link: f"<style>\n{read_static(link[1])}</style>",
        page,
    )
    return re.sub(
        r'<script type="module" src="web/(.+?)">',
        lambda script: f'<script type="module">\n{_inline_imports(script[1])}',
        page,
    )


def _inline_imports(module: str) -> str:
    """Return a JavaScript module with each import replaced by the imported file's text.

    The imported files must not have imports themselves.
    """
    pattern = r'^import .* from "\./(.+)";$'
    return re.sub(pattern, lambda line: read_static(line[1]), read_static(module), flags=re.M)
