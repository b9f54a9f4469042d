"""Simulates the ways in which stations send titles.

Each function takes a running order, and returns its titles as pairs of seconds and text.
"""

from itertools import count, cycle

SLOGANS = ("Radio One", "Radio One - All the hits", "The Breakfast Show")


def absent(items, rng):
    return []


def on_time(items, rng):
    """Return each song's title at the song's start.

    Between songs, the station keeps the last title, sends the station's name, or clears the title.
    """
    between = rng.choice(["keep", "name", "blank"])
    titles = []
    for number, item in enumerate(items):
        if item.kind == "song":
            titles.append((item.start, f"Artist {number} - Song"))
        elif between != "keep" and item.kind != "jingle":
            titles.append((item.start, SLOGANS[0] if between == "name" else None))
    return titles


def very_late(items, rng):
    return late(items, rng, 14, 28)


def late(items, rng, least_s=2, most_s=18):
    """Return titles with one delay for the station, give or take 2 s. A few stations are early."""
    delay_s = rng.uniform(least_s, most_s) if rng.random() < 0.85 else -rng.uniform(2, 6)
    return _sorted((at + delay_s + rng.uniform(-2, 2), text) for at, text in on_time(items, rng))


def with_slogans(items, rng):
    """Return titles that slogans alternate with, interrupt once, or replace after a while."""
    titles = (on_time if rng.random() < 0.5 else late)(items, rng)
    habit, turn_s = rng.choice(["turns", "once", "after"]), rng.uniform(8, 25)
    slogans = rng.choice(SLOGANS, rng.integers(1, 3), replace=False).tolist()
    extra = []
    for (start, title), (end, _) in zip(titles, [*titles[1:], (items[-1].end, None)], strict=True):
        if title in (None, *SLOGANS):
            continue
        if habit == "turns":
            shown = zip(count(start + turn_s, turn_s), cycle([*slogans, title]))
            shown = [next(shown) for _ in range(int((end - start) / turn_s))]
        elif habit == "once":
            at = rng.uniform(start, end)
            text = slogans[0] if rng.random() < 0.4 else f"Call us now on {rng.integers(10**6)}"
            shown = [(at, text), (at + rng.uniform(10, 30), title)]
        else:
            shown = [(start + rng.uniform(25, 60), slogans[0])]
        extra += [(at, text) for at, text in shown if at < end]
    return _sorted(titles + extra)


def stalling(items, rng):
    """Return late titles that stop at a random time, so that the last title stays."""
    stop_s = rng.uniform(0, items[-1].end)
    return [(at, text) for at, text in late(items, rng) if at < stop_s]


def programmes(items, rng):
    """Return titles that name only the programme, and say nothing about the songs."""
    changes = [item.start for item in items[1:] if rng.random() < 0.04]
    return [(at, f"Programme {number}") for number, at in enumerate([0, *changes])]


def _sorted(titles):
    return sorted(((max(at, 0), text) for at, text in titles), key=lambda t: t[0])
