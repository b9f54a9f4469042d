"""Interprets the titles that a source sends, and tells a song's title from a station's slogan."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..model.cues import TitleCues

MEMORY_STEPS = 1800  # 15 minutes: a slogan comes back sooner than this, and a song later
MOST_REMEMBERED, MOST_COUNTED = 256, 8.0  # titles in memory; new titles in the fading count
FRESH_STEPS = 5  # a new track needs this long to get a genre
LEAST_STEPS = 6  # a title that is shown for less names only a segment that is as short
# A new title is judged when it has been shown for 35 s, or 50 s after it came. It has taken over
# if it was shown for 18 s, spread over 30 s or more, and the title before it has not returned.
# When the audio ends, 3 s are enough for the title that is shown.
UNBROKEN_STEPS, TRIAL_STEPS, LASTING_STEPS, SPREAD_STEPS = 70, 101, 36, 59
# Text that changes twice this quickly is scrolling. It is ignored until it has stood for 30 s.
QUICK_STEPS, REST_STEPS = 16, 60
SEPARATOR = re.compile(" [-–—] ")
CLOCK_OR_COUNTER = re.compile(
    r"\d+:\d\d(?::\d\d)?(?: ?[ap]m\b)?|\d+ listeners?|listeners?:? \d+", re.IGNORECASE
)


@dataclass(eq=False)
class ShownTitle:
    """One title, and the 0.5 s steps in which it was shown.

    Texts that differ only in a clock time or a listener count are the same title.
    """

    text: str
    number: int
    first_step: int
    last_step: int
    steps: int = 0  # the number of steps that showed the title


class Takeover(NamedTuple):
    """The verdict that a new title, which appeared `steps_ago`, started a new track."""

    steps_ago: int


class Interruption(NamedTuple):
    """The verdict that a new title started no track, because the previous title came back."""

    steps_ago: int
    track_steps_ago: int  # when the track's title first appeared


class TitleTracker:
    """A record of one source's recent titles, whose changes help to find where tracks begin."""

    def __init__(self) -> None:
        self.text: str | None = None  # the title exactly as it was last set
        self.shown: ShownTitle | None = None  # the title of the latest step
        self._present = self._next = ("", "")  # a key without clocks or counters, and the text
        self._recent: dict[str, ShownTitle] = {}
        self._count = self._numbers = 0  # the number of steps, and of different titles
        self._new_at: int | None = None  # the step at which the latest new title came
        self._recent_count = 0.0  # the number of new titles, each fading with its age
        self._changes = deque([-MEMORY_STEPS] * 3, maxlen=3)  # the steps of the last three changes

    def show(self, text: str | None, *, is_late_in_step: bool = False) -> None:
        """Set the current title. With `is_late_in_step`, the title counts from the next step."""
        self.text, text = text, text or ""
        key = CLOCK_OR_COUNTER.sub("", text).strip()
        is_only_counter = key != text.strip() and not re.search(r"\w", key)
        self._next = ("" if is_only_counter else key, text)
        if not is_late_in_step:
            self._present = self._next

    @property
    def is_fresh(self) -> bool:
        """Return whether a new title is so recent that its track cannot have a genre yet."""
        is_waiting = bool(self._present[0]) and self._present[0] not in self._recent
        return is_waiting or (self._new_at is not None and self._count - self._new_at < FRESH_STEPS)

    def step(self) -> TitleCues:
        """Count a 0.5 s step for the current title, and return the titles' signs of a new track."""
        self._count += 1
        self._recent_count *= 1 - 1 / MEMORY_STEPS
        (key, text), self._present = self._present, self._next
        before, title = self.shown, self._recent.get(key)
        if key and (not title or self._count - title.last_step > MEMORY_STEPS):
            title = self._remember(key, text)
        self.shown = title
        if title:
            title.steps, title.last_step = title.steps + 1, self._count
        if title is not before:
            self._changes.append(self._count)
        if self.is_scrolling:
            return TitleCues()
        since_new_s = _seconds(self._count - self._new_at) if self._new_at else 0.0
        if not title:
            return TitleCues(0, False, bool(before), 0.0, since_new_s, self._recent_count)
        is_new, known_s = self._new_at == self._count, _seconds(self.age(title))
        has_changed = title is not before and (self._numbers > 1 or title.steps > 1)
        return TitleCues(
            title.number, is_new, has_changed, known_s, since_new_s, self._recent_count
        )

    @property
    def is_scrolling(self) -> bool:
        """Return whether the titles have lately changed so quickly that they are scrolling text."""
        first, second, third = self._changes
        is_quick = max(second - first, third - second) < QUICK_STEPS
        return is_quick and self._count - third < REST_STEPS

    def age(self, title: ShownTitle) -> int:
        """Return the number of steps since a title first appeared, counting its first step."""
        return self._count - title.first_step + 1

    def _remember(self, key: str, text: str) -> ShownTitle:
        """Record and return a new title. If the memory is full, forget the least recently shown."""
        if len(self._recent) >= MOST_REMEMBERED:
            del self._recent[min(self._recent, key=lambda old: self._recent[old].last_step)]
        if self._numbers:  # a stream's first title is no sign of a change
            self._new_at = self._count
            self._recent_count = min(self._recent_count + 1, MOST_COUNTED)
        self._numbers += 1
        self._recent[key] = ShownTitle(text, self._numbers, self._count, self._count)
        return self._recent[key]


class TitleJudge:
    """The judge of whether each new title starts a track, or only interrupts the current title."""

    def __init__(self, titles: TitleTracker) -> None:
        self._titles = titles
        self._track_title: ShownTitle | None = None  # the last title that took over
        self._undecided: list[ShownTitle] = []

    def add(self, title: ShownTitle) -> None:
        """Start to watch a title that has just appeared for the first time."""
        self._undecided.append(title)
        self._track_title = self._track_title or title

    def verdicts(self, *, ending: bool = False) -> Iterator[Takeover | Interruption]:
        """Yield, for each new title that can now be judged, whether it started a track.

        With `ending`, the audio has stopped, so every title is judged now.
        """
        for title in [*self._undecided]:
            age, current = self._titles.age(title), self._track_title or title
            if current is not title and current.last_step >= title.first_step:
                self._undecided.remove(title)
                yield Interruption(age, self._titles.age(current))
            elif ending or age >= TRIAL_STEPS or title.steps >= UNBROKEN_STEPS:
                self._undecided.remove(title)
                # After `Artist - Song`, a text of another form is a slogan or a message.
                is_slogan = SEPARATOR.search(current.text) and not SEPARATOR.search(title.text)
                if self._has_lasted(title, ending) and not is_slogan:
                    self._track_title = title
                    yield Takeover(age)

    def _has_lasted(self, title: ShownTitle, ending: bool) -> bool:
        """Return whether a title was shown for long enough to name a track."""
        shown = self._titles.shown
        is_spread = title.last_step - title.first_step >= SPREAD_STEPS
        is_cut_off = ending and title is shown and not self._titles.is_scrolling
        least = LEAST_STEPS if is_cut_off else LASTING_STEPS
        return title.steps >= least and (is_spread or (ending and shown is not None))


def _seconds(steps: int) -> float:
    """Convert 0.5 s steps to seconds, up to a limit of 15 minutes (MEMORY_STEPS)."""
    return min(steps, MEMORY_STEPS) / 2


def best_title(shown: Counter[ShownTitle | None]) -> str | None:
    """Return the best title for a segment, given how many of its steps showed each title.

    A slogan also appears in other segments, so each title is weighted by the share of its steps
    that lie in this segment. Return None if no title was shown for long enough.
    """
    least = min(LEAST_STEPS, shown.total() / 2)
    scores = {t: n * (n / t.steps) ** 4 for t, n in shown.items() if t and n >= least}
    return max(scores, key=scores.__getitem__).text if scores else None
