"""A list of tracks from a spreadsheet, or from a DJ program's export as text.

Finds the columns of a list of tracks, in any of the languages of rekordbox.
"""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from ...audio.finding import SUFFIX
from ...errors import GenrestreamError
from .library import (
    Library,
    Playlist,
    Track,
    check_count,
    exact_name,
    first_genre,
    is_streamed,
    path_of,
    tidy,
)

OWN_PATH_NAMES = ("path", "file")  # no DJ program calls the column that
GENRE_NAMES = (
    *("genre", "genere", "género", "gênero", "genero", "žánr", "műfaj", "tür", "tarz", "gatunek"),
    *("жанр", "είδος", "ジャンル", "장르", "流派", "类型", "類型", "风格", "風格", "曲风", "曲風"),
)
ARTIST_NAMES = (
    *("artist", "artista", "artiste", "artiest", "interpret", "künstler", "kunstner", "umělec"),
    *("előadó", "sanatçı", "wykonawca", "исполнитель", "артист", "καλλιτέχνης"),  # noqa: RUF001
    *("アーティスト", "아티스트", "艺术家", "藝術家", "艺人", "藝人", "演出者"),
)
# Of several names in one header, the first here counts.
NAMES = {
    "path": (*OWN_PATH_NAMES, "location", "file path", "filename", "file name"),
    "label": ("label", *GENRE_NAMES),
    "artist": ARTIST_NAMES,
    "style": ("style",),
    "era": ("era",),
}


def named_columns(row: list[str]) -> dict[str, int]:
    """Return the index of each column that this row names."""
    cells = {cell.strip().lower(): at for at, cell in reversed([*enumerate(row)])}
    found = {
        column: cells[name]
        for column, names in NAMES.items()
        for name in reversed(names)
        if name in cells
    }
    genres = [cells[name] for name in GENRE_NAMES if name in cells]
    if cells.keys().isdisjoint(OWN_PATH_NAMES):  # in an export, the label is the record company
        if genres:
            found["label"] = genres[0]
        elif "track title" in cells:
            found.pop("label", None)
    return found


def is_genre(cell: str) -> bool:
    """Whether this header cell stands above genre tags, rather than labels that were typed."""
    return cell.strip().lower() in GENRE_NAMES


def path_column(rows: Iterable[list[str]]) -> int | None:
    """Return the column that holds audio files: their paths, if another holds only their names."""
    paths, names = Counter[int](), Counter[int]()
    for row in rows:
        for at, cell in enumerate(row):
            if SUFFIX.search(cell.strip(' "')):
                (paths if "/" in cell or "\\" in cell else names)[at] += 1
    return next((at for at, _ in (paths or names).most_common(1)), None)


HEADER_WITHIN_ROWS = 20
SAMPLE_ROWS = 200  # in which the column of paths is looked for, if the header does not name it
LONGEST_ROW_CHARACTERS = 100_000  # a row takes many times its size in memory once it is split
SEPARATORS = ",;\t|"


class Header(NamedTuple):
    line: int  # from 1
    cells: list[str]
    columns: dict[str, int]
    separator: str
    is_quoted: bool  # DJ programs quote nothing, and a title may start with a quotation mark


def read_table(path: Path, data: bytes) -> Library:
    try:
        header = _header(path, [*islice(_lines(path, data), SAMPLE_ROWS)])
        tracks = [*_tracks(path, header, _rows(path, data, header))]
    except UnicodeDecodeError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as “CSV UTF-8”") from error
    except csv.Error as error:
        raise GenrestreamError(f"{path} is not valid CSV ({error}): check its quotes") from error
    if not tracks:
        raise GenrestreamError(f"{path} lists no tracks: add a row for each under the header")
    return Library(tracks, [Playlist(tidy(path.stem), tracks)])


def _tracks(path: Path, header: Header, rows: Iterator[tuple[int, list[str]]]) -> Iterator[Track]:
    columns, width = header.columns, len(header.cells)
    are_tags = is_genre(header.cells[columns["label"]])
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
            exact_name(cells[column], place) if cells.get(column) else ""
            for column in ("label", "style", "era")
        )
        file = path_of(cells["path"], path.parent) if cells["path"] else Path(f"{place}: no file")
        yield Track(file, label, cells.get("artist", ""), style, era)


def _header(path: Path, lines: list[str]) -> Header:
    """Find the header, by whichever separator reveals one."""

    def split(line: str, separator: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))

    tries = product(enumerate(lines[:HEADER_WITHIN_ROWS], 1), SEPARATORS)
    rows = [(number, separator, split(line, separator)) for (number, line), separator in tries]
    for number, separator, row in rows:
        if _is_header(row):
            is_export = separator == "\t" and "Location" in map(str.strip, row)
            return Header(number, row, named_columns(row), separator, not is_export)
    # Each language has its own word for the location, but the paths themselves are plain to see.
    for number, separator, row in rows:
        if any(map(is_genre, row)):
            columns, is_export = named_columns(row), separator == "\t"
            below = (
                x.rstrip("\n").split("\t") if is_export else split(x, separator) for x in lines
            )
            at = path_column(islice(below, number, None))
            if at is not None and at < len(row) and row[at].strip() and at not in columns.values():
                return Header(number, row, columns | {"path": at}, separator, not is_export)
    raise GenrestreamError(
        f"{path} has no header with the columns `path` and `label`, or `Location` and `Genre`: "
        f"add them, or give a folder or a DJ program's library"
    )


def _is_header(row: list[str]) -> bool:
    return {"path", "label"} <= named_columns([*set(row)]).keys()


def _rows(path: Path, data: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row under the header, with the number of its last line."""
    length = 0  # of the row that is being read, which quotes may spread over many lines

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
        yield header.line + reader.line_num, row if header.is_quoted else [*map(_unquoted, row)]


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


def _unquoted(cell: str) -> str:
    """A spreadsheet may have saved the export again."""
    return cell[1:-1].replace('""', '"') if cell[:1] == cell[-1:] == '"' else cell
