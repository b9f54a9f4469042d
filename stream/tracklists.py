"""Formats the tracks of a DJ set as YouTube chapters or as a cue sheet."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from .common.text import format_duration, printable
from .events import Labelled, sure_style, with_camelot

SHORTEST_CHAPTER_S = 10  # YouTube's shortest chapter
SHORTEST_ENTRY_S = SHORTEST_CHAPTER_S + 1  # allows for the rounding of a chapter's times
LEAST_CHAPTERS, LONGEST_DESCRIPTION = 3, 5_000
MOST_CUES, LONGEST_CUE_TEXT, CUE_FRAMES_PER_S = 99, 80, 75
CUE_FILE_TYPES = {"mp3": "MP3", "aif": "AIFF", "aiff": "AIFF"}


class PlayedTrack(Labelled, Protocol):
    """A segment or a history row, with the fields that a tracklist shows."""

    @property
    def title(self) -> str | None: ...
    @property
    def bpm(self) -> float | None: ...
    @property
    def key(self) -> str | None: ...


class TracklistEntry(NamedTuple):
    """One line of a tracklist: a track, or a period of talk."""

    start: float  # seconds into the set
    end: float
    played: PlayedTrack
    title: str | None

    @property
    def genre(self) -> str | None:
        """Return the style (subgenre) if it is reliable, or else the genre if reliable, or None."""
        return sure_style(self.played) or (self.played.genre if self.played.sure else None)

    @property
    def facts(self) -> str:
        """Return the known genre, tempo and key as text: `house, 124 BPM, A minor (8A)`."""
        bpm = self.played.bpm and f"{self.played.bpm:.0f} BPM"
        return ", ".join(filter(None, (self.genre, bpm or None, with_camelot(self.played.key))))


def is_listed(played: PlayedTrack, seconds: float) -> bool:
    """Return whether a segment is music or speech, and lasts the 11 s that a tracklist needs."""
    return played.state in ("music", "speech") and seconds >= SHORTEST_ENTRY_S


def tracklist_entries(segments: Iterable[tuple[float, float, PlayedTrack]]) -> list[TracklistEntry]:
    """Return a tracklist's entries, given each segment's start, end and record.

    Silence, noise and segments under 11 s are left out. Neighbours with the same title are merged.
    """
    listed = [
        TracklistEntry(start, end, played, played.title if played.state == "music" else "Talk")
        for start, end, played in segments
        if is_listed(played, end - start)
    ]
    titles = [entry.title for entry in listed if entry.played.state == "music"]
    if len(titles) > 1 and len(set(titles)) == 1:  # the title names the whole mix
        listed = [e._replace(title=None) if e.played.state == "music" else e for e in listed]
    entries: list[TracklistEntry] = []
    for entry in listed:
        if entries and entry.title and entry.title == (last := entries[-1]).title:
            longer = max(last, entry, key=lambda part: part.end - part.start)
            entries[-1] = longer._replace(start=last.start, end=max(last.end, entry.end))
        elif entries:  # rows can overlap after the system clock was corrected
            start = max(entry.start, entries[-1].start + SHORTEST_ENTRY_S)
            entries.append(entry._replace(start=start))
        else:
            entries.append(entry if entry.start > SHORTEST_ENTRY_S else entry._replace(start=0.0))
    return entries


def chapters(entries: list[TracklistEntry]) -> tuple[str, str | None]:
    """Return the chapters for a video's description, and a warning if YouTube would reject them."""

    def line(entry: TracklistEntry, name: str) -> str:
        words = f"{name} [{entry.facts}]" if entry.facts else name
        # A description may hold no angle bracket, and YouTube makes any time a link.
        words = re.sub(r"(?<=\d):(?=\d)", ".", printable(words)).replace("<", "(").replace(">", ")")
        return f"{format_duration(entry.start).zfill(5)} {words}\n"

    lines = ["00:00 Start\n"] if entries[0].start else []
    lines += [line(entry, name) for entry, name in _with_names(entries)]
    text = "".join(lines)
    if len(lines) < LEAST_CHAPTERS:
        return text, f"YouTube shows chapters only if there are {LEAST_CHAPTERS} or more"
    if len(text) > LONGEST_DESCRIPTION:
        return text, f"a description takes {LONGEST_DESCRIPTION:,} characters: shorten this one"
    return text, None


def cue_sheet(entries: list[TracklistEntry], title: str, file: str) -> tuple[str, str | None]:
    """Return a cue sheet for the audio `file`, and a warning if the sheet has over 99 tracks."""
    kind = CUE_FILE_TYPES.get(file.lower().rpartition(".")[2], "WAVE")
    lines = [f"TITLE {_quoted(title)}", f"FILE {_quoted(file, len(file))} {kind}"]
    for number, (entry, name) in enumerate(_with_names(entries), 1):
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


def _with_names(entries: list[TracklistEntry]) -> Iterator[tuple[TracklistEntry, str]]:
    """Yield each entry with its title, or with a name such as `Track 3` if it has no title."""
    tracks = 0
    for entry in entries:
        tracks += entry.played.state == "music"
        yield entry, entry.title or f"Track {tracks}"


def _quoted(text: str, longest: int = LONGEST_CUE_TEXT) -> str:
    """Quote text for a cue sheet, replacing the characters that the format cannot escape."""
    return '"' + printable(text).replace('"', "'").replace("\\", "/")[:longest] + '"'
