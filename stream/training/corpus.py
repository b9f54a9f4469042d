"""Reads libraries into one list of labelled tracks, and records which tracks are left out and why.

Different spellings of one genre are merged, unless a `--rename` rule keeps them apart.
"""

import os
import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..errors import GenrestreamError
from ..events import distinct_names
from .libraries import read_library
from .libraries.library import (
    LONGEST_TAG_CHARACTERS,
    Labels,
    Library,
    OnProblem,
    check_count,
    find_moved_files,
    tidy_name,
    validate_name,
    with_file_tags,
)
from .libraries.library import Track as Track

# Labels that mean "no genre", in normalised spelling.
BLANKS = {"-", "?", "na", "none", "unknown", "unknowngenre", "genre", "nogenre"}
# Labels for miscellaneous music. ID3v1 has `Other`, and uses 255 for no genre.
CATCH_ALLS = (
    *("Other", "Others", "Other Genre", "Misc", "Miscellaneous", "Various", "General", "Default"),
    *("Undefined", "Unspecified", "Unclassified", "Unclassifiable", "Uncategorized", "Unsorted"),
    *("Uncategorised", "Untagged", "Not Set", "Null", "Genre Unknown", "General Unclassifiable"),
    *("255", "Andere", "Sonstige", "Sonstiges", "Unbekannt", "Unbekanntes Genre", "Autre"),
    *("Autres", "Divers", "Inconnu", "Genre inconnu", "Otro", "Otros", "Desconocido"),
    *("Género desconocido", "Desconhecido", "Altro", "Sconosciuto", "Genere sconosciuto"),
    *("Overige", "Onbekend", "Другое", "Неизвестный жанр", "その他", "其他", "未知", "기타"),
)
# Download sites put their web address in the genre tag.
WEB_ADDRESS = re.compile(r"https?://|\bwww\.|\w\.(?:com|net|org|info|ru)\b", re.IGNORECASE)
SYNONYMS = {
    "drumandbass": ("dnb", "dandb", "drumbass", "drumnbass", "drumsandbass"),
    "rnb": ("randb", "rhythmandblues", "rhythmnblues", "randbsoul", "rb"),
    "hiphop": ("rap", "hiphoprap", "raphiphop", "rapandhiphop", "hiphopandrap"),
    "rockandroll": ("rocknroll",),
    "ukgarage": ("ukg",),
    "psytrance": ("psychedelictrance",),
    "breakbeat": ("breaks", "breakbeats"),
}
CANONICAL = {other: usual for usual, others in SYNONYMS.items() for other in others}

MOST_TRACKS = 20_000
MOST_GENRES = 50
LEAST_TRACKS = 5  # in a genre, and in any cluster


class GenreName(NamedTuple):
    """A genre and an optional style. An empty genre marks tracks to leave out."""

    genre: str
    style: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


class Rename(NamedTuple):
    """A `--rename OLD=NEW` rule, which gives a new name to the labels that match a pattern."""

    pattern: str  # `*` matches any text
    name: GenreName

    @classmethod
    def parse(cls, text: str) -> "Rename":
        """Parse `OLD=GENRE` or `OLD=GENRE:STYLE`. Raises GenrestreamError for any other form."""
        old, equals, new = text.partition("=")
        if not (equals and old.strip()):
            raise GenrestreamError("--rename takes OLD=NEW, such as 'Deep House=House'")
        parts = [validate_name(p, "--rename") if p.strip() else "" for p in new.split(":", 1)]
        return cls(validate_name(old, "--rename"), GenreName(*parts))

    @property
    def keeps_apart(self) -> bool:
        """Return whether the rule is `X=X`, which stops the spelling X from being merged."""
        return self.name == GenreName(self.pattern)

    def fits(self, spellings: list[str]) -> bool:
        """Return whether the pattern matches any of these spellings."""
        if "*" not in self.pattern:
            return normalise_spelling(self.pattern) in map(normalise_spelling, spellings)
        literal = re.sub(r"([\[?])", r"[\1]", self.pattern.casefold())
        return any(fnmatchcase(spelling.casefold(), literal) for spelling in spellings)


@cache
def normalise_spelling(spelling: str) -> str:
    """Return a normalised spelling, the same for `Drum & Bass`, `DnB` and `drum'n'bass`."""
    letters = unicodedata.normalize("NFKD", spelling.casefold())
    letters = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", letters)
    letters = re.sub(r"[&+]|(?<=\w)\W+n\W+(?=\w)", "and", letters)
    kept = "".join(c for c in letters if unicodedata.category(c)[0] in "LMN") or letters
    return CANONICAL.get(kept, kept)


def usual_spellings(spellings: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Map each spelling to the preferred spelling of the same name.

    A spelling in `known` is preferred, and otherwise the most common one. Labels that mean "no
    genre" map to the empty string.
    """
    counts, usual = Counter(spellings), {normalise_spelling(name): name for name in known}
    for spelling, _ in counts.most_common():
        usual.setdefault(
            normalise_spelling(spelling), "" if normalise_spelling(spelling) in BLANKS else spelling
        )
    return {spelling: usual[normalise_spelling(spelling)] for spelling in counts}


def _is_catch_all(spelling: str) -> bool:
    """Return whether a label, such as `Other` or a web address, says nothing about the music."""
    return normalise_spelling(spelling) in map(normalise_spelling, CATCH_ALLS) or bool(
        WEB_ADDRESS.search(spelling)
    )


def resolve_labels(
    spellings: Sequence[str], renames: Sequence[Rename], known: Iterable[GenreName]
) -> dict[str, GenreName]:
    """Map each label to its genre and style, by merging spellings and applying `renames`.

    A label that names a style in `known` becomes that style of its genre. Raises GenrestreamError
    if a rename rule matches no label.
    """
    by_word = {name.style or name.genre: name for name in sorted(known, key=lambda n: not n.style)}
    usual = usual_spellings(spellings, by_word)
    usual = {
        spelling: "" if _is_catch_all(word) and word not in by_word else word
        for spelling, word in usual.items()
    }
    exact = {word.casefold(): GenreName(word) for word in usual.values()}
    exact |= {word.casefold(): name for word, name in by_word.items()}

    groups = defaultdict(list)
    for spelling in usual:
        groups[normalise_spelling(spelling)].append(spelling)
    apart = {rule.pattern.casefold(): rule.name for rule in renames if rule.keeps_apart}

    def name_of(spelling: str) -> GenreName:
        rules = (
            r for r in renames if not r.keeps_apart and r.fits(groups[normalise_spelling(spelling)])
        )
        merged = next((rule.name for rule in rules), GenreName(usual[spelling]))
        genre, style = apart.get(spelling.casefold(), merged)
        name = exact.setdefault(genre.casefold(), GenreName(genre))
        return GenreName(name.genre, style or name.style)

    for rule in renames:
        if not rule.fits([*usual]):
            raise GenrestreamError(f"--rename: no genre is spelt {rule.pattern!r}; see --list")
    return {spelling: name_of(spelling) for spelling in usual}


@dataclass(frozen=True)
class LibraryOptions:
    """The user's options for reading libraries.

    Attributes:
        labels: Where the labels come from, or None to decide for each library.
        folder: The folder to search for files that are no longer where a library says.
        known: The genres and styles of the model that is being extended or scored.
    """

    labels: Labels | None = None
    renames: Sequence[Rename] = ()
    folder: Path | None = None
    known: Sequence[GenreName] = ()


@dataclass
class Corpus:
    """The labelled tracks to train on, with a record of what was left out.

    Attributes:
        labels: Where the labels came from.
        spellings: For each name, the original labels that were merged into it, with their counts.
        missing: The files that do not exist.
        unlabelled: The files without a genre.
        disputed: The files that are listed under several genres, with those genres.
        too_few: The genres with fewer than LEAST_TRACKS (5) tracks, with their track counts.
        too_many: The smallest genres beyond the limit of MOST_GENRES, with their track counts.
        surplus: How many tracks were dropped from the largest genres to stay within MOST_TRACKS.
    """

    tracks: list[Track] = field(default_factory=list)
    labels: set[Labels] = field(default_factory=set)
    spellings: dict[GenreName, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    missing: list[Path] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)
    disputed: dict[Path, list[str]] = field(default_factory=dict)
    too_few: dict[str, int] = field(default_factory=dict)
    too_many: dict[str, int] = field(default_factory=dict)
    surplus: int = 0

    def trim(self, known: Iterable[str]) -> None:
        """Drop genres and tracks until the corpus is within a model's limits, and record which.

        A genre in `known` is kept however few tracks it has.
        """
        counts, known = Counter(track.label for track in self.tracks), set(known)
        new = [(genre, count) for genre, count in counts.most_common() if genre not in known]
        room = max(MOST_GENRES - len(known), 0)
        self.too_few = {genre: count for genre, count in new if count < LEAST_TRACKS}
        self.too_many = {genre: count for genre, count in new[room:] if count >= LEAST_TRACKS}
        dropped = self.too_few | self.too_many
        kept = [track for track in self.tracks if track.label not in dropped]
        ranks, seen = {}, Counter[str]()
        for track in sorted(kept, key=lambda track: zlib.crc32(os.fsencode(track.path.name))):
            ranks[track], seen[track.label] = seen[track.label], seen[track.label] + 1
        chosen = set(sorted(ranks, key=ranks.__getitem__)[:MOST_TRACKS])
        self.tracks, self.surplus = [t for t in kept if t in chosen], len(kept) - len(chosen)


def read_corpora(
    paths: Iterable[Path], choices: LibraryOptions, on_problem: OnProblem = print
) -> Corpus:
    """Read the libraries into a Corpus that lists each file once and spells each genre one way.

    Raises GenrestreamError if a library cannot be read.
    """
    corpus, listed = Corpus(), list[Track]()
    libraries, everything = dict[Path, Library](), list[Path]()
    for path in dict.fromkeys(paths):
        libraries[path] = read_library(path, choices.labels, on_problem)
        everything += (track.path for track in libraries[path].tracks)
        check_count(len(everything))
    moved = find_moved_files(everything, choices.folder, on_problem)
    for path, library in libraries.items():
        labels, tracks = _label_tracks(path, _with_moved_paths(library, moved), choices.labels)
        corpus.labels.add(labels)
        listed += tracks
    listed = _unify_names(listed, choices, corpus.spellings)
    files: dict[str, list[Track]] = defaultdict(list)
    for track in listed:
        if os.path.exists(track.path):
            files[os.path.realpath(track.path)].append(track)
        else:
            corpus.missing.append(track.path)
    corpus.missing = list(dict.fromkeys(corpus.missing))
    for entries in files.values():
        labelled = [track for track in entries if track.label]
        if len(genres := sorted({track.label for track in labelled})) > 1:
            corpus.disputed[entries[0].path] = genres
        elif labelled:
            corpus.tracks.append(max(labelled, key=lambda track: bool(track.style)))
        else:
            corpus.unlabelled.append(entries[0].path)
    return corpus


def _with_moved_paths(library: Library, moved: dict[Path, Path]) -> Library:
    def updated(tracks: list[Track]) -> list[Track]:
        return [replace(t, path=moved[t.path]) if t.path in moved else t for t in tracks]

    playlists = [p._replace(tracks=updated(p.tracks)) for p in library.playlists]
    return library._replace(tracks=updated(library.tracks), playlists=playlists)


def _label_tracks(
    path: Path, library: Library, labels: Labels | None
) -> tuple[Labels, list[Track]]:
    """Return where a library's labels come from, and its tracks with those labels.

    By default the labels are the genre tags. If most of the files have no tag, each takes the name
    of its playlist or folder instead.
    """
    tracks = library.tracks
    if not tracks:
        raise GenrestreamError(f"{path} lists no tracks: export it again")
    if labels == "folders" and library.labels != "folders":
        return labels, [replace(t, label=tidy_name(t.path.absolute().parent.name)) for t in tracks]
    if labels != "playlists":
        tracks = [*map(with_file_tags, tracks)] if library.unread else tracks
        untagged = library.unread and 2 * sum(not track.label for track in tracks) > len(tracks)
        if labels or not (untagged and library.playlists):
            return library.labels, tracks
    if not library.playlists:
        raise GenrestreamError(f"{path} has no playlists: leave out --labels")
    check_count(sum(len(playlist.tracks) for playlist in library.playlists))
    folders = Counter(name for name, _ in {(p.name, p.folder) for p in library.playlists})
    return "playlists", [
        replace(track, label=f"{folder}/{name}" if folders[name] > 1 and folder else name)
        for name, members, folder in library.playlists
        for track in members
    ]


def _unify_names(
    tracks: list[Track], choices: LibraryOptions, spellings: dict[GenreName, Counter[str]]
) -> list[Track]:
    """Return the tracks with one spelling of each genre, style and era, and fill `spellings`."""
    labels = [track.label for track in tracks if track.label]
    names = resolve_labels(labels, choices.renames, choices.known)
    genres = sorted({name.genre for name in names.values()})
    marked = dict(zip(genres, distinct_names(genres), strict=True))
    names = {label: name._replace(genre=marked[name.genre]) for label, name in names.items()}
    for label, count in Counter(labels).items():
        spellings[names[label]][label] = count
    named = [(track, names.get(track.label, GenreName(""))) for track in tracks]
    known = (name.style for name in choices.known if name.style)
    styles = usual_spellings((track.style or name.style for track, name in named), known)
    eras = usual_spellings(track.era for track in tracks)
    unified = []
    for track, name in named:
        artist, style = track.artist[:LONGEST_TAG_CHARACTERS], styles[track.style or name.style]
        unified.append(Track(track.path, name.genre, artist, style, eras[track.era]))
    return unified
