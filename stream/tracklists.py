"""A set's tracks, as YouTube chapters and as a cue sheet."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from .common.text import clock, printable
from .events import Labelled, sure_style, with_camelot

LEAST_S = 10  # YouTube's shortest chapter
SHORTEST_ENTRY_S = LEAST_S + 1  # a chapter's times are rounded
LEAST_CHAPTERS, LONGEST_DESCRIPTION = 3, 5_000
MOST_CUES, LONGEST_CUE_TEXT, CUE_FRAMES_PER_S = 99, 80, 75


class PlayedTrack(Labelled, Protocol):
    @property
    def title(self) -> str | None: ...
    @property
    def bpm(self) -> float | None: ...
    @property
    def key(self) -> str | None: ...


class TracklistEntry(NamedTuple):
    start: float  # seconds into the set
    end: float
    played: PlayedTrack
    title: str | None

    @property
    def genre(self) -> str | None:
        return sure_style(self.played) or (self.played.genre if self.played.sure else None)

    @property
    def facts(self) -> str:
        bpm = self.played.bpm and f"{self.played.bpm:.0f} BPM"
        return ", ".join(filter(None, (self.genre, bpm or None, with_camelot(self.played.key))))


def is_listed(played: PlayedTrack, seconds: float) -> bool:
    """Whether a segment is a track, or talk, that is long enough for an entry."""
    return played.state in ("music", "speech") and seconds >= SHORTEST_ENTRY_S


def entries_of(segments: Iterable[tuple[float, float, PlayedTrack]]) -> list[TracklistEntry]:
    """The tracks, and any longer talk. What lies between them counts to the one before."""
    heard = [
        TracklistEntry(start, end, played, played.title if played.state == "music" else "Talk")
        for start, end, played in segments
        if is_listed(played, end - start)
    ]
    titles = [entry.title for entry in heard if entry.played.state == "music"]
    if len(titles) > 1 and len(set(titles)) == 1:  # it names the whole mix
        heard = [e._replace(title=None) if e.played.state == "music" else e for e in heard]
    entries: list[TracklistEntry] = []
    for entry in heard:
        if entries and entry.title and entry.title == (last := entries[-1]).title:
            longer = max(last, entry, key=lambda own: own.end - own.start)
            entries[-1] = longer._replace(start=last.start, end=max(last.end, entry.end))
        elif entries:  # rows can overlap after the system clock was corrected
            start = max(entry.start, entries[-1].start + SHORTEST_ENTRY_S)
            entries.append(entry._replace(start=start))
        else:
            entries.append(entry if entry.start > SHORTEST_ENTRY_S else entry._replace(start=0.0))
    return entries


def chapters(entries: list[TracklistEntry]) -> tuple[str, str | None]:
    """The lines for a video's description, and why YouTube would not take them."""

    def line(entry: TracklistEntry, name: str) -> str:
        words = f"{name} [{entry.facts}]" if entry.facts else name
        # A description may hold no angle bracket, and any time in it would be a link.
        words = re.sub(r"(?<=\d):(?=\d)", ".", printable(words)).replace("<", "(").replace(">", ")")
        return f"{clock(entry.start).zfill(5)} {words}\n"

    lines = ["00:00 Start\n"] * bool(entries[0].start) + [line(*own) for own in _named(entries)]
    text = "".join(lines)
    if len(lines) < LEAST_CHAPTERS:
        return text, f"YouTube shows chapters only if there are {LEAST_CHAPTERS} or more"
    if len(text) > LONGEST_DESCRIPTION:
        return text, f"a description takes {LONGEST_DESCRIPTION:,} characters: shorten this one"
    return text, None


def cue_sheet(entries: list[TracklistEntry], title: str, file: str) -> tuple[str, str | None]:
    """For a recording of the set, and why some players would not take it."""
    kind = {"mp3": "MP3", "aif": "AIFF", "aiff": "AIFF"}.get(
        file.lower().rpartition(".")[2], "WAVE"
    )
    lines = [f"TITLE {_quoted(title)}", f"FILE {_quoted(file, len(file))} {kind}"]
    for number, (entry, name) in enumerate(_named(entries), 1):
        artist, _, song = name.partition(" - ")
        seconds, frames = divmod(round(entry.start * CUE_FRAMES_PER_S), CUE_FRAMES_PER_S)
        facts = {
            "TITLE": song or name,
            "PERFORMER": song and artist,
            "REM GENRE": entry.genre,
            "REM BPM": entry.played.bpm and f"{entry.played.bpm:.1f}",
            "REM KEY": with_camelot(entry.played.key),
        }
        lines.append(f"  TRACK {number:02} AUDIO")
        lines += [f"    {command} {_quoted(text)}" for command, text in facts.items() if text]
        if number == 1 and entry.start:  # a file's first index must be at its very start
            lines.append("    INDEX 00 00:00:00")
        lines.append(f"    INDEX 01 {seconds // 60:02}:{seconds % 60:02}:{frames:02}")
    too_many = len(entries) > MOST_CUES
    return "\n".join([*lines, ""]), f"most players take {MOST_CUES} tracks" if too_many else None


def _named(entries: list[TracklistEntry]) -> Iterator[tuple[TracklistEntry, str]]:
    tracks = 0
    for entry in entries:
        tracks += entry.played.state == "music"
        yield entry, entry.title or f"Track {tracks}"


def _quoted(text: str, longest: int = LONGEST_CUE_TEXT) -> str:
    """The format has no way to escape anything."""
    return '"' + printable(text).replace('"', "'").replace("\\", "/")[:longest] + '"'
