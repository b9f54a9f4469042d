"""Finds the columns of a list of tracks, in any of the languages of rekordbox."""

from collections import Counter
from collections.abc import Iterable

from ...audio.finding import SUFFIX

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
