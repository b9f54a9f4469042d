"""The labelled tracks of some libraries, and an account of all that is left out."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import GenrestreamError
from ..manifold.genres import distinct_names
from .libraries import read_library
from .libraries.library import LONGEST_TAG_CHARACTERS, Labels, Library, OnProblem, check_count
from .libraries.library import Track as Track
from .libraries.moving import moved_paths
from .libraries.tags import tagged, tidy
from .spellings import Name, Rename, names_of, usual_spellings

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
