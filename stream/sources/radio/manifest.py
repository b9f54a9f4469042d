"""What HLS and DASH both say: which pieces of audio there are to fetch."""

from typing import NamedTuple

from ...common.http_client import Span

LONGEST_PART_S = 120
DRM = "the station is protected by DRM, which only its own player can open"


class Link(NamedTuple):
    reference: str  # from the manifest's `base`
    span: Span | None = None

    @property
    def name(self) -> tuple[str, Span | None]:
        """The link without its folders and its query, in which tokens change."""
        return self.reference.partition("?")[0].rpartition("/")[2], self.span


class Key(NamedTuple):
    """For AES-128."""

    link: Link
    iv: bytes


class Part(NamedTuple):
    order: int | float  # it grows from part to part, and stays the same at a reload
    seconds: float
    link: Link | None  # None where the station itself says that it is missing
    init: Link | None = None
    key: Key | None = None
    title: str = ""
    break_s: float = 0.0  # adverts play from its start, for so long at least
    ends_break: bool = False


class Manifest(NamedTuple):
    base: str
    parts: list[Part]
    ended: bool
    delay_s: float = 0.0  # how far behind the live edge the station asks players to stay
