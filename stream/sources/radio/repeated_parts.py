"""Decides which parts of an HLS or DASH station have been played before.

A part that a playlist gains in the ordinary way is on the air now, even if its audio is known:
adverts and silence do come again. Only a part without that evidence is *doubtful*, as on
connecting, or after the playlist's numbers have jumped.
"""

from .manifest import Part
from .played import Mark, Played

NEAR_ORDERS = 60  # a playlist that is further behind than this has started its numbers again


class RepeatedParts:
    """Judges the parts of one manifest, on one connection."""

    def __init__(self, played: Played, route: str = "") -> None:
        self._played, self._route = played, route

    @property
    def latest(self) -> Mark | None:
        """The part that this manifest would go on from.

        Variants carry the same programme, and so do the entries that stand in for a live station.
        Entries that are recordings have nothing to do with each other.
        """
        programme = self._route.partition("#")[0]
        marks = reversed(self._played.marks)
        return next((m for m in marks if m.live or m.route.partition("#")[0] == programme), None)

    @property
    def was_live(self) -> bool:
        return bool(self.latest and self.latest.live)

    def may_be_stale(self, newest: Part) -> bool:
        """Whether no digest can tell if the manifest that ends with this part is an old one.

        Another variant has the same audio in other bytes, and a very old copy is forgotten.
        """
        if not (latest := self.latest) or not latest.live:
            return False
        is_remembered = any(mark.order == newest.order for mark in self._played.marks)
        return latest.route != self._route or (newest.order < latest.order and not is_remembered)

    def last_overlapping(self, parts: list[Part]) -> Part | None:
        """The newest of these parts that, by its number, may have been played."""
        if not (latest := self.latest):
            return None
        return next((part for part in reversed(parts) if part.order <= latest.order), None)

    def is_behind(self, part: Part, digest: str | None, *, doubtful: bool) -> bool:
        """Whether the station has already played as far as this overlapping part.

        `digest` is None if the part cannot be fetched.
        """
        marks = [mark for mark in self._played.marks if mark.order == part.order]
        if any(mark.digest == digest for mark in marks):
            return True
        restarted = digest and any(mark.route == self._route for mark in marks)
        near = self.latest and self.latest.order - part.order < NEAR_ORDERS
        return bool(doubtful and near and not restarted)

    def digests(self) -> frozenset[str]:
        return frozenset(mark.digest for mark in self._played.marks)

    def add(self, part: Part, digest: str, *, live: bool) -> None:
        self._played.add_mark(Mark(part.order, digest, self._route, live))
