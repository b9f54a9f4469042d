"""An Ogg station: its sound, and the title of each link of its chain."""

from collections.abc import Iterator

from ...audio import Floats
from ...audio.ogg import Chain
from ..inlet import Title
from .packets import PacketDecoder
from .titles import credit

LARGEST_HEADERS_BYTES = 4_000_000  # cover art travels in them
MOST_COMMENTS = 200


class OggDecoder(PacketDecoder):
    def __init__(self, charset: str | None = None) -> None:
        super().__init__()
        self._chain, self._charset = Chain(), charset

    def decode(self, data: bytes) -> Iterator[Floats | Title]:
        self._begin(data, LARGEST_HEADERS_BYTES)
        for link, packet in self._chain.split(data):
            if packet:
                self._decode_packet(link, packet)
            else:
                yield from self._sound()  # the end of the last track comes before this title
                yield _title(link.comments, self._charset)
        yield from self._sound()


def _title(comments: bytes, charset: str | None) -> Title:
    """From a Vorbis comment: the vendor, a count, then fields, each after its length."""
    at = 4 + int.from_bytes(comments[:4], "little")
    count, at = int.from_bytes(comments[at : at + 4], "little"), at + 4
    fields: dict[bytes, str] = {}
    for _ in range(min(count, MOST_COMMENTS)):
        size = int.from_bytes(comments[at : at + 4], "little")
        name, _, value = comments[at + 4 : at + 4 + size].partition(b"=")
        fields.setdefault(name.upper(), value.decode("utf-8", "replace"))
        at += 4 + size
    return credit(fields.get(b"ARTIST"), fields.get(b"TITLE"), charset)
