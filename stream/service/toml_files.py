"""Reads a TOML file, within limits."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ..common.redaction import without_secrets
from ..errors import GenrestreamError

LARGEST_BYTES = 1_000_000
MOST_KEY_PARTS = 8  # tomllib's memory grows with their square; our longest key has four
MOST_TABLES = 100_000  # each takes a kilobyte while it is parsed
LONGEST_TOKEN_CHARACTERS = 10_000  # of a key or a value; no path or URL is half as long
# A comment, a string of any of the four kinds, or a bare word. An open string runs to the end.
TOKEN = re.compile(
    r"""
      \#.*
    | "{3} (?: [^"\\] | \\[\s\S] | "(?!"") )*+ "{0,5}
    | '{3} (?: [^'] | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n] | \\. )*+ "?
    | ' [^'\n]*+ '?
    | [\w-]+
    """,
    re.VERBOSE,
)
DEEP_KEY = re.compile(rf"(?:\.[ \t]*+x[ \t]*+){{{MOST_KEY_PARTS}}}")  # once each token is an x


def read_toml(path: Path) -> dict[str, Any]:
    """Raises GenrestreamError."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise GenrestreamError(f"{path} is over {LARGEST_BYTES:,} bytes: is it the right file?")
        text = data.decode("utf-8-sig")
        _check_limits(path, text)
        return tomllib.loads(text)
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except RecursionError as error:
        raise GenrestreamError(f"{path} is nested too deeply to be a configuration") from error
    except ValueError as error:
        raise GenrestreamError(
            f"{path} is not valid TOML: {without_secrets(str(error))}; use plain spaces and "
            f"straight quotes, and single ones around text with a backslash"
        ) from error


def _check_limits(path: Path, text: str) -> None:
    def placeholder(token: re.Match[str]) -> str:
        if len(token[0]) > LONGEST_TOKEN_CHARACTERS and not token[0].startswith("#"):
            line = text.count("\n", 0, token.start()) + 1
            raise GenrestreamError(
                f"{path}, line {line}: a key or a value has over {LONGEST_TOKEN_CHARACTERS:,} "
                f"characters; check its quotes"
            )
        return "x" + "\n" * token[0].count("\n")

    outline = TOKEN.sub(placeholder, text)
    if key := DEEP_KEY.search(outline):
        line = outline.count("\n", 0, key.start()) + 1
        raise GenrestreamError(
            f"{path}, line {line}: a key has over {MOST_KEY_PARTS} parts; "
            f"put quotes around text with dots"
        )
    if sum(map(outline.count, ".[{")) > MOST_TABLES:
        raise GenrestreamError(
            f"{path} has over {MOST_TABLES:,} tables, lists and dots: is it the right file?"
        )
