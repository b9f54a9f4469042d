"""The labelled tracks of some libraries, and an account of all that is left out.

Merges the spellings of one genre, unless the user says otherwise.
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
    exact_name,
    moved_paths,
    tagged,
    tidy,
)
from .libraries.library import Track as Track

# What programs and people write for no genre at all, as `gist` gives it.
BLANKS = {"-", "?", "na", "none", "unknown", "unknowngenre", "genre", "nogenre"}
# What libraries file the rest under. ID3v1 has `Other`, and 255 for no genre.
CATCH_ALLS = (
    *("Other", "Others", "Other Genre", "Misc", "Miscellaneous", "Various", "General", "Default"),
    *("Undefined", "Unspecified", "Unclassified", "Unclassifiable", "Uncategorized", "Unsorted"),
    *("Uncategorised", "Untagged", "Not Set", "Null", "Genre Unknown", "General Unclassifiable"),
    *("255", "Andere", "Sonstige", "Sonstiges", "Unbekannt", "Unbekanntes Genre", "Autre"),
    *("Autres", "Divers", "Inconnu", "Genre inconnu", "Otro", "Otros", "Desconocido"),
    *("Género desconocido", "Desconhecido", "Altro", "Sconosciuto", "Genere sconosciuto"),
    *("Overige", "Onbekend", "Другое", "Неизвестный жанр", "その他", "其他", "未知", "기타"),
)
# Download sites put their address in the tag.
WEB_ADDRESS = re.compile(r"https?://|\bwww\.|\w\.(?:com|net|org|info|ru)\b", re.IGNORECASE)
SAME = {
    "drumandbass": ("dnb", "dandb", "drumbass", "drumnbass", "drumsandbass"),
    "rnb": ("randb", "rhythmandblues", "rhythmnblues", "randbsoul", "rb"),
    "hiphop": ("rap", "hiphoprap", "raphiphop", "rapandhiphop", "hiphopandrap"),
    "rockandroll": ("rocknroll",),
    "ukgarage": ("ukg",),
    "psytrance": ("psychedelictrance",),
    "breakbeat": ("breaks", "breakbeats"),
}
GISTS = {other: usual for usual, others in SAME.items() for other in others}


class Name(NamedTuple):
    genre: str  # empty for tracks to leave out
    style: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


class Rename(NamedTuple):
    pattern: str  # in which * stands for anything
    name: Name

    @classmethod
    def parse(cls, text: str) -> "Rename":
        old, equals, new = text.partition("=")
        if not (equals and old.strip()):
            raise GenrestreamError("--rename takes OLD=NEW, such as 'Deep House=House'")
        parts = [exact_name(p, "--rename") if p.strip() else "" for p in new.split(":", 1)]
        return cls(exact_name(old, "--rename"), Name(*parts))

    @property
    def keeps_apart(self) -> bool:
        """`X=X` is that very spelling, and none that would be merged with it."""
        return self.name == Name(self.pattern)

    def fits(self, spellings: list[str]) -> bool:
        if "*" not in self.pattern:
            return gist(self.pattern) in map(gist, spellings)
        literal = re.sub(r"([\[?])", r"[\1]", self.pattern.casefold())
        return any(fnmatchcase(spelling.casefold(), literal) for spelling in spellings)


@cache
def gist(spelling: str) -> str:
    """The same for `Drum & Bass`, `DnB` and `drum'n'bass`."""
    letters = unicodedata.normalize("NFKD", spelling.casefold())
    letters = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", letters)
    letters = re.sub(r"[&+]|(?<=\w)\W+n\W+(?=\w)", "and", letters)
    kept = "".join(c for c in letters if unicodedata.category(c)[0] in "LMN") or letters
    return GISTS.get(kept, kept)


def usual_spellings(spellings: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each, a known name of the same gist, or else the commonest. Blanks become empty."""
    counts, usual = Counter(spellings), {gist(name): name for name in known}
    for spelling, _ in counts.most_common():
        usual.setdefault(gist(spelling), "" if gist(spelling) in BLANKS else spelling)
    return {spelling: usual[gist(spelling)] for spelling in counts}


def is_no_genre(spelling: str) -> bool:
    """Whether tracks with this label have nothing in common that a model could learn."""
    return gist(spelling) in map(gist, CATCH_ALLS) or bool(WEB_ADDRESS.search(spelling))


def names_of(
    spellings: Sequence[str], renames: Sequence[Rename], known: Iterable[Name]
) -> dict[str, Name]:
    """What each spelling is called. One that is a known genre's style becomes that style."""
    by_word = {name.style or name.genre: name for name in sorted(known, key=lambda n: not n.style)}
    usual = usual_spellings(spellings, by_word)
    usual = {
        spelling: "" if is_no_genre(word) and word not in by_word else word
        for spelling, word in usual.items()
    }
    exact = {word.casefold(): Name(word) for word in usual.values()}
    exact |= {word.casefold(): name for word, name in by_word.items()}

    groups = defaultdict(list)
    for spelling in usual:
        groups[gist(spelling)].append(spelling)
    apart = {rule.pattern.casefold(): rule.name for rule in renames if rule.keeps_apart}

    def name_of(spelling: str) -> Name:
        rules = (r for r in renames if not r.keeps_apart and r.fits(groups[gist(spelling)]))
        merged = next((rule.name for rule in rules), Name(usual[spelling]))
        genre, style = apart.get(spelling.casefold(), merged)
        name = exact.setdefault(genre.casefold(), Name(genre))
        return Name(name.genre, style or name.style)

    for rule in renames:
        if not rule.fits([*usual]):
            raise GenrestreamError(f"--rename: no genre is spelt {rule.pattern!r}; see --list")
    return {spelling: name_of(spelling) for spelling in usual}


MOST_TRACKS = 20_000
MOST_GENRES = 50
LEAST_TRACKS = 5  # of a genre, and of any cloud


@dataclass(frozen=True)
class Choices:
    labels: Labels | None = None
    renames: Sequence[Rename] = ()
    folder: Path | None = None  # where the music has moved to
    known: Sequence[Name] = ()  # to the model that is extended or scored


@dataclass
class Corpus:
    tracks: list[Track] = field(default_factory=list)
    labels: set[Labels] = field(default_factory=set)  # where they came from
    spellings: dict[Name, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # What is left out:
    missing: list[Path] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)
    disputed: dict[Path, list[str]] = field(default_factory=dict)  # each with its genres
    too_few: dict[str, int] = field(default_factory=dict)  # genres and their tracks
    too_many: dict[str, int] = field(default_factory=dict)  # the smallest, beyond MOST_GENRES
    surplus: int = 0  # tracks of the largest genres, beyond MOST_TRACKS

    def trim(self, known: Iterable[str]) -> None:
        """Down to what a model can take. A known genre takes any count of tracks."""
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


def read_corpora(paths: Iterable[Path], choices: Choices, on_problem: OnProblem = print) -> Corpus:
    """Each file once, with one name for each genre. Raises GenrestreamError."""
    corpus, listed = Corpus(), list[Track]()
    libraries, everything = dict[Path, Library](), list[Path]()
    for path in dict.fromkeys(paths):
        libraries[path] = read_library(path, choices.labels, on_problem)
        everything += (track.path for track in libraries[path].tracks)
        check_count(len(everything))
    moved = moved_paths(everything, choices.folder, on_problem)
    for path, library in libraries.items():
        labels, tracks = _labelled(path, _after_moving(library, moved), choices.labels)
        corpus.labels.add(labels)
        listed += tracks
    listed = _named(listed, choices, corpus.spellings)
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


def _after_moving(library: Library, moved: dict[Path, Path]) -> Library:
    def found(tracks: list[Track]) -> list[Track]:
        return [replace(t, path=moved[t.path]) if t.path in moved else t for t in tracks]

    playlists = [own._replace(tracks=found(own.tracks)) for own in library.playlists]
    return library._replace(tracks=found(library.tracks), playlists=playlists)


def _labelled(path: Path, library: Library, labels: Labels | None) -> tuple[Labels, list[Track]]:
    """By default the tags count, but untagged files take their playlist's or folder's name."""
    tracks = library.tracks
    if not tracks:
        raise GenrestreamError(f"{path} lists no tracks: export it again")
    if labels == "folders" and library.labels != "folders":
        return labels, [replace(t, label=tidy(t.path.absolute().parent.name)) for t in tracks]
    if labels != "playlists":
        tracks = [*map(tagged, tracks)] if library.unread else tracks
        untagged = library.unread and 2 * sum(not track.label for track in tracks) > len(tracks)
        if labels or not (untagged and library.playlists):
            return library.labels, tracks
    if not library.playlists:
        raise GenrestreamError(f"{path} has no playlists: leave out --labels")
    check_count(sum(len(own.tracks) for own in library.playlists))
    folders = Counter(name for name, _ in {(own.name, own.folder) for own in library.playlists})
    return "playlists", [
        replace(track, label=f"{folder}/{name}" if folders[name] > 1 and folder else name)
        for name, own, folder in library.playlists
        for track in own
    ]


def _named(
    tracks: list[Track], choices: Choices, spellings: dict[Name, Counter[str]]
) -> list[Track]:
    labels = [track.label for track in tracks if track.label]
    names = names_of(labels, choices.renames, choices.known)
    genres = sorted({name.genre for name in names.values()})
    marked = dict(zip(genres, distinct_names(genres), strict=True))
    names = {label: name._replace(genre=marked[name.genre]) for label, name in names.items()}
    for label, count in Counter(labels).items():
        spellings[names[label]][label] = count
    named = [(track, names.get(track.label, Name(""))) for track in tracks]
    known = (name.style for name in choices.known if name.style)
    styles = usual_spellings((track.style or name.style for track, name in named), known)
    eras = usual_spellings(track.era for track in tracks)
    return [
        Track(
            t.path,
            name.genre,
            t.artist[:LONGEST_TAG_CHARACTERS],
            styles[t.style or name.style],
            eras[t.era],
        )
        for t, name in named
    ]
