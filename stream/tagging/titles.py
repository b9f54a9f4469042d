"""Remembers the titles that a source has shown, to tell a song's from a slogan."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..model.cues import TitleCues

MEMORY_STEPS = 1800  # 15 minutes: longer than a slogan stays away, and shorter than a song does
MOST_REMEMBERED, MOST_COUNTED = 256, 8.0
FRESH_STEPS = 5
LEAST_STEPS = 6  # a title that is shown for less names only a segment that is as short
# A new title is judged when it has been shown for 35 s, or 50 s after it came. It has taken over
# if it was shown for 18 s, spread over 30 s or more, and the title before it has not returned.
# When the audio ends, 3 s are enough for the title that is shown.
UNBROKEN_STEPS, TRIAL_STEPS, LASTING_STEPS, SPREAD_STEPS = 70, 101, 36, 59
# Text that changes twice this quickly is scrolling. It says nothing until it has rested for 30 s.
QUICK_STEPS, REST_STEPS = 16, 60
SEPARATOR = re.compile(" [-–—] ")
CLOCK_OR_COUNTER = re.compile(
    r"\d+:\d\d(?::\d\d)?(?: ?[ap]m\b)?|\d+ listeners?|listeners?:? \d+", re.IGNORECASE
)


@dataclass(eq=False)
class ShownTitle:
    """It stays the same title while only a clock or a counter in it changes."""

    text: str
    number: int
    first_step: int
    last_step: int
    steps: int = 0  # for which it was shown


class Takeover(NamedTuple):
    """A new title names a new track."""

    steps_ago: int


class Interruption(NamedTuple):
    """A new title gave way to the one before it, so their track has gone on."""

    steps_ago: int
    track_steps_ago: int  # when the track's own title came


class Titles:
    def __init__(self) -> None:
        self.text: str | None = None  # as it was last given
        self.shown: ShownTitle | None = None  # in the latest step
        self._present = self._next = ("", "")  # without any clock or counter, and as given
        self._recent: dict[str, ShownTitle] = {}
        self._count = self._numbers = 0  # of steps, and of titles
        self._new_at: int | None = None  # the step at which the latest new title came
        self._recent_count = 0.0  # of new titles, each fading with its age
        self._standing: ShownTitle | None = None  # the last that took over
        self._changes = deque([-MEMORY_STEPS] * 3, maxlen=3)  # the steps of the latest three
        self._on_trial: list[ShownTitle] = []

    def show(self, text: str | None, *, is_late_in_step: bool = False) -> None:
        """A title that comes late in a step counts from the next one."""
        words = CLOCK_OR_COUNTER.sub("", text or "").strip()
        self.text = text
        self._next = (
            words if re.search(r"\w", words) or words == (text or "").strip() else "",
            text or "",
        )
        if not is_late_in_step:
            self._present = self._next

    @property
    def is_fresh(self) -> bool:
        """Whether a new title has come too lately for its track to have a window."""
        is_waiting = bool(self._present[0]) and self._present[0] not in self._recent
        return is_waiting or (self._new_at is not None and self._count - self._new_at < FRESH_STEPS)

    def step(self) -> TitleCues:
        """Count a step for the present title, and return what the track model needs to know."""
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
        if self._is_scrolling:
            return TitleCues()
        since_new_s = _seconds(self._count - self._new_at) if self._new_at else 0.0
        if not title:
            return TitleCues(0, False, bool(before), 0.0, since_new_s, self._recent_count)
        is_new, known_s = self._new_at == self._count, _seconds(self._count - title.first_step + 1)
        has_changed = title is not before and (self._numbers > 1 or title.steps > 1)
        return TitleCues(
            title.number, is_new, has_changed, known_s, since_new_s, self._recent_count
        )

    def verdicts(self, *, ending: bool = False) -> Iterator[Takeover | Interruption]:
        """Yield what the new titles have now proved to be."""
        for title in [*self._on_trial]:
            age, standing = self._age(title), self._standing or title
            if standing is not title and standing.last_step >= title.first_step:
                self._on_trial.remove(title)
                yield Interruption(age, self._age(standing))
            elif ending or age >= TRIAL_STEPS or title.steps >= UNBROKEN_STEPS:
                self._on_trial.remove(title)
                is_spread = title.last_step - title.first_step >= SPREAD_STEPS
                is_cut_off = ending and title is self.shown and not self._is_scrolling
                least = LEAST_STEPS if is_cut_off else LASTING_STEPS
                has_lasted = title.steps >= least and (is_spread or (ending and self.shown))
                # After `Artist - Song`, a text of another form is a slogan or a message.
                is_slogan = SEPARATOR.search(standing.text) and not SEPARATOR.search(title.text)
                if has_lasted and not is_slogan:
                    self._standing = title
                    yield Takeover(age)

    @property
    def _is_scrolling(self) -> bool:
        first, second, third = self._changes
        is_quick = max(second - first, third - second) < QUICK_STEPS
        return is_quick and self._count - third < REST_STEPS

    def _age(self, title: ShownTitle) -> int:
        return self._count - title.first_step + 1

    def _remember(self, key: str, text: str) -> ShownTitle:
        if len(self._recent) >= MOST_REMEMBERED:
            del self._recent[min(self._recent, key=lambda old: self._recent[old].last_step)]
        if self._numbers:  # a stream's first title is no sign of a change
            self._new_at, self._recent_count = (
                self._count,
                min(self._recent_count + 1, MOST_COUNTED),
            )
        self._numbers += 1
        title = ShownTitle(text, self._numbers, self._count, self._count)
        self._recent[key], self._standing = title, self._standing or title
        self._on_trial.append(title)
        return title


def _seconds(steps: int) -> float:
    return min(steps, MEMORY_STEPS) / 2


def best_title(shown: Counter[ShownTitle | None]) -> str | None:
    """Return the title that names a segment, given the steps for which it showed each.

    A slogan is also shown in other segments, so a title counts by the share that is this one's.
    """
    least = min(LEAST_STEPS, shown.total() / 2)
    scores = {t: n * (n / t.steps) ** 4 for t, n in shown.items() if t and n >= least}
    return max(scores, key=scores.__getitem__).text if scores else None
