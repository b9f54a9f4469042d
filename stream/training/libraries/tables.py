"""Reads a table of tracks: a CSV file from a spreadsheet, or a DJ program's text export.

Column names are recognised in every language that rekordbox has.
"""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from ...audio.finding import AUDIO_SUFFIX
from ...errors import GenrestreamError
from .library import (
    Library,
    Playlist,
    Track,
    check_count,
    first_genre,
    is_streamed,
    parse_location,
    tidy_name,
    validate_name,
)

SPREADSHEET_PATH_NAMES = ("path", "file")  # no DJ program uses these names
GENRE_NAMES = (
    *("genre", "genere", "género", "gênero", "genero", "žánr", "műfaj", "tür", "tarz", "gatunek"),
    *("жанр", "είδος", "ジャンル", "장르", "流派", "类型", "類型", "风格", "風格", "曲风", "曲風"),
)
ARTIST_NAMES = (
    *("artist", "artista", "artiste", "artiest", "interpret", "künstler", "kunstner", "umělec"),
    *("előadó", "sanatçı", "wykonawca", "исполнитель", "артист", "καλλιτέχνης"),  # noqa: RUF001
    *("アーティスト", "아티스트", "艺术家", "藝術家", "艺人", "藝人", "演出者"),
)
# If a header has several names for one column, the name that comes first here is used.
COLUMN_NAMES = {
    "path": (*SPREADSHEET_PATH_NAMES, "location", "file path", "filename", "file name"),
    "label": ("label", *GENRE_NAMES),
    "artist": ARTIST_NAMES,
    "style": ("style",),
    "era": ("era",),
}

HEADER_WITHIN_ROWS = 20
SAMPLE_ROWS = 200  # searched for a column of paths, if the header does not name one
LONGEST_ROW_CHARACTERS = 100_000  # a row takes many times its size in memory once it is split
SEPARATORS = ",;\t|"


class Header(NamedTuple):
    """A table's header row, and the format in which to read the rows below it.

    Attributes:
        line: The header's line number, counted from 1.
        columns: The index of each known column, by name.
        is_quoted: Whether quotation marks enclose cells. DJ programs quote nothing, so in their
            exports a quotation mark can be part of a title.
    """

    line: int
    cells: list[str]
    columns: dict[str, int]
    separator: str
    is_quoted: bool


def read_table(path: Path, data: bytes) -> Library:
    """Read the bytes of a table as a library with one playlist, named after the file.

    Raises GenrestreamError if the table has no header, no tracks, or a row that cannot be read.
    """
    try:
        header = _find_header(path, [*islice(_lines(path, data), SAMPLE_ROWS)])
        tracks = [*_tracks(path, header, _rows(path, data, header))]
    except UnicodeDecodeError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as “CSV UTF-8”") from error
    except csv.Error as error:
        raise GenrestreamError(f"{path} is not valid CSV ({error}): check its quotes") from error
    if not tracks:
        raise GenrestreamError(f"{path} lists no tracks: add a row for each under the header")
    return Library(tracks, [Playlist(tidy_name(path.stem), tracks)])


def _tracks(path: Path, header: Header, rows: Iterator[tuple[int, list[str]]]) -> Iterator[Track]:
    columns, width = header.columns, len(header.cells)
    are_tags = _is_genre_heading(header.cells[columns["label"]])
    for line, row in rows:
        cells = {name: row[at].strip() if at < len(row) else "" for name, at in columns.items()}
        if not "".join(row).strip() or row == header.cells or _is_header(row):
            continue
        place = f"{path}, line {line}"
        if "".join(row[width:]).strip():
            raise GenrestreamError(
                f"{place}: more cells than the header has; "
                f"put quotes around a cell that holds the separator"
            )
        if are_tags:  # an export has untagged tracks, and some that are only streamed
            if is_streamed(cells["path"]):
                continue
            cells["label"] = first_genre(cells["label"])
        elif empty := [name for name in ("path", "label") if not cells[name]]:
            raise GenrestreamError(f"{place}: no {empty[0]}; fill it in or delete the row")
        if "\0" in cells["path"]:
            raise GenrestreamError(f"{place}: the path is not text; type it again")
        label, style, era = (
            validate_name(cells[column], place) if cells.get(column) else ""
            for column in ("label", "style", "era")
        )
        file = (
            parse_location(cells["path"], path.parent)
            if cells["path"]
            else Path(f"{place}: no file")
        )
        yield Track(file, label, cells.get("artist", ""), style, era)


def _find_header(path: Path, lines: list[str]) -> Header:
    """Find the header among the first lines, by trying each separator."""

    def split(line: str, separator: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))

    tries = product(enumerate(lines[:HEADER_WITHIN_ROWS], 1), SEPARATORS)
    rows = [(number, separator, split(line, separator)) for (number, line), separator in tries]
    for number, separator, row in rows:
        if _is_header(row):
            is_export = separator == "\t" and "Location" in map(str.strip, row)
            return Header(number, row, _named_columns(row), separator, not is_export)
    # The word for "location" varies by language, so look for a column that holds paths.
    for number, separator, row in rows:
        if any(map(_is_genre_heading, row)):
            columns, is_export = _named_columns(row), separator == "\t"
            below = (
                x.rstrip("\n").split("\t") if is_export else split(x, separator) for x in lines
            )
            at = _path_column(islice(below, number, None))
            if at is not None and at < len(row) and row[at].strip() and at not in columns.values():
                return Header(number, row, columns | {"path": at}, separator, not is_export)
    raise GenrestreamError(
        f"{path} has no header with the columns `path` and `label`, or `Location` and `Genre`: "
        f"add them, or give a folder or a DJ program's library"
    )


def _named_columns(row: list[str]) -> dict[str, int]:
    """Return the index of each known column, such as `path` or `label`, in a header row."""
    cells = {cell.strip().lower(): at for at, cell in reversed([*enumerate(row)])}
    found = {
        column: cells[name]
        for column, names in COLUMN_NAMES.items()
        for name in reversed(names)
        if name in cells
    }
    genres = [cells[name] for name in GENRE_NAMES if name in cells]
    # In a DJ program's export, the column `Label` is the record company.
    if cells.keys().isdisjoint(SPREADSHEET_PATH_NAMES):
        if genres:
            found["label"] = genres[0]
        elif "track title" in cells:
            found.pop("label", None)
    return found


def _is_genre_heading(cell: str) -> bool:
    """Return whether a header cell names a column of genre tags, and not of a user's labels."""
    return cell.strip().lower() in GENRE_NAMES


def _path_column(rows: Iterable[list[str]]) -> int | None:
    """Return the index of the column that lists audio files, preferring paths to bare names."""
    paths, names = Counter[int](), Counter[int]()
    for row in rows:
        for at, cell in enumerate(row):
            if AUDIO_SUFFIX.search(cell.strip(' "')):
                (paths if "/" in cell or "\\" in cell else names)[at] += 1
    return next((at for at, _ in (paths or names).most_common(1)), None)


def _is_header(row: list[str]) -> bool:
    return {"path", "label"} <= _named_columns([*set(row)]).keys()


def _rows(path: Path, data: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row under the header, with the number of its last line."""
    length = 0  # of the current row, which can span many lines if it has quotes

    def measured_lines() -> Iterator[str]:
        nonlocal length
        for number, line in islice(enumerate(_lines(path, data), 1), header.line, None):
            check_count(number - header.line)
            _check_length(path, number, length := length + len(line))
            yield line

    reader = csv.reader(
        measured_lines(),
        delimiter=header.separator,
        quotechar='"' if header.is_quoted else None,
        skipinitialspace=True,
        strict=True,
    )
    for row in reader:
        length = 0
        yield header.line + reader.line_num, row if header.is_quoted else [*map(_unquote, row)]


def _lines(path: Path, data: bytes) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data))
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_ROW_CHARACTERS + 1), ""), 1):
        _check_length(path, number, len(line))
        yield line


def _check_length(path: Path, line: int, length: int) -> None:
    if length > LONGEST_ROW_CHARACTERS:
        raise GenrestreamError(
            f"{path}, line {line}: the row has over {LONGEST_ROW_CHARACTERS:,} characters; "
            f"check its quotes, and that the file is a list of tracks"
        )


def _unquote(cell: str) -> str:
    """Remove the quotes around a cell, which a spreadsheet adds when it saves an export again."""
    return cell[1:-1].replace('""', '"') if cell[:1] == cell[-1:] == '"' else cell
