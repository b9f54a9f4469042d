"""Compares segments (the rows of the log) or predictions with a show's true running order.

Each `*_outcomes` function returns lists of outcomes by name, which a report joins over shows and
averages.
"""

from itertools import pairwise

import numpy as np
from genrestream.events import label

ONE_ROW_SHARE, OTHER_ROW_S = 0.85, 15
BOUNDARY_S = 3
FALSE_STRETCH_S = 4  # of talk or noise in a song; less may only be a boundary's error
LONG_LINK_S = 8
TEMPO_JUMP = 0.04  # between one tempo that is shown and the next, as a ratio's logarithm


def joins(items):
    """Return the start and the end of the crossfade or the gap between each item and the next."""
    return [sorted((before.end, after.start)) for before, after in pairwise(items)]


def spans(items):
    """Return each item's start and end, taken at the middle of the joins with its neighbours."""
    return [*pairwise([items[0].start, *map(np.mean, joins(items)), items[-1].end])]


def cores(items):
    """Return the start and the end of the time in which each item is heard alone."""
    edges = [(items[0].start,) * 2, *joins(items), (items[-1].end,) * 2]
    return [(before[1], after[0]) for before, after in pairwise(edges)]


def overlap(segment, span):
    """Return the number of seconds that a segment shares with a span of time."""
    return max(min(segment.end, span[1]) - max(segment.start, span[0]), 0)


def is_one_row(music, core):
    """Return whether one segment covers most of a song's core, and no other covers much."""
    longest, *others = sorted([overlap(row, core) for row in music] + [0, 0], reverse=True)
    return longest >= ONE_ROW_SHARE * (core[1] - core[0]) and others[0] < OTHER_ROW_S


def log_outcomes(items, segments):
    """Return how well the segments match a radio show's songs, links and jingles."""
    music = [row for row in segments if row.state == "music"]
    talk = [row for row in segments if row.state == "speech"]
    not_music = [row for row in segments if row.state in ("speech", "noise")]
    starts = np.array([row.start for row in segments])
    timed = [*zip(items, spans(items), cores(items), strict=True)]
    songs = [(item, span, core) for item, span, core in timed if item.kind == "song"]
    # A song does not have a row to itself if that row also holds most of another song.
    longest = [max(music, key=lambda row: overlap(row, core), default=None) for *_, core in songs]
    return {
        "one row": [
            is_one_row(music, core) and longest.count(row) == 1
            for (*_, core), row in zip(songs, longest, strict=True)
        ],
        "seconds": [end - start for _, (start, end), _ in songs],
        "right seconds": [
            sum(overlap(row, span) for row in music if row.sure and row.genre == item.genre)
            for item, span, _ in songs
        ],
        "wrong seconds": [
            sum(overlap(row, span) for row in music if row.sure and row.genre != item.genre)
            for item, span, _ in songs
        ],
        "boundaries": [
            ((start - BOUNDARY_S <= starts) & (starts <= end + BOUNDARY_S)).any()
            for (start, end), pair in zip(joins(items), pairwise(items), strict=True)
            if "song" in (pair[0].kind, pair[1].kind)
        ],
        "false stretch": [
            any(overlap(row, core) >= FALSE_STRETCH_S for row in not_music) for *_, core in songs
        ],
        "links": [
            sum(overlap(row, core) for row in talk) >= (core[1] - core[0]) / 2
            for item, _, core in timed
            if item.kind in ("link", "news") and item.end - item.start >= LONG_LINK_S
        ],
        "jingles": [
            sum(overlap(row, core) for row in music if row in longest) < (core[1] - core[0]) / 2
            for item, _, core in timed
            if item.kind == "jingle"
        ],
    }


def mix_outcomes(items, segments):
    """Return which of a mix's changes of track were found, and the number of false changes."""
    changes = [row.start for row in segments if row.state == "music"][1:]
    found = [
        any(start - BOUNDARY_S <= at <= end + BOUNDARY_S for at in changes)
        for start, end in joins(items)
    ]
    return {"found": found, "false": [len(changes) - sum(found)], "tracks": [len(items)]}


def live_outcomes(genre, predictions):
    """Return how right and how steady one song's predictions are, ignoring silence at its ends."""
    sounding = [n for n, p in enumerate(predictions) if p.state not in ("silence", "warming")]
    first = max(sounding[0] - 4, 0)  # with the time that it took to warm up
    predictions = predictions[first : sounding[-1] + 1]
    sure = [p.genre for p in predictions if p.genre and p.sure]
    labels = [label(p) for p in predictions if p.state != "warming"]
    bpms = [p.bpm for p in predictions if p.bpm]
    return {
        "right": [sure.count(genre) / len(predictions)],
        "wrong": [(len(sure) - sure.count(genre)) / len(predictions)],
        "changes": [sum(a != b for a, b in pairwise(labels))],
        "jumps": [sum(abs(np.log(a / b)) > TEMPO_JUMP for a, b in pairwise(bpms))],
        "vanished": [any(a.bpm and not b.bpm for a, b in pairwise(predictions[:-20]))],
    }
