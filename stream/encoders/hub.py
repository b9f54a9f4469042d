"""Fetches some of a model's tensors from Hugging Face.

`huggingface_hub` knows the user's mirror (`HF_ENDPOINT`), proxy, certificates and timeout. A
safetensors file begins with a table of where each tensor lies, so only those bytes are requested.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import GenrestreamError
from .spec import OnProgress

LARGEST_TABLE_BYTES = 1_000_000
Range = tuple[int, int]  # the first byte, and the one after the last


@dataclass(frozen=True)
class HubTensors:
    """Both methods return the tensors' bytes, joined in the order of their names."""

    repository: str
    revision: str
    names: str  # a regular expression
    file_name: str = "model.safetensors"

    def download(self, partial: Path, on_progress: OnProgress) -> bytes:
        ranges = self._ranges(lambda start, stop: b"".join(self._request(start, stop)))
        with partial.open("ab") as file:
            skipped = file.tell()
            for start, stop in ranges:
                first, skipped = start + skipped, max(skipped - (stop - start), 0)
                for chunk in self._request(first, stop) if first < stop else ():
                    file.write(chunk)
                    on_progress(file.tell())
        return partial.read_bytes()

    def read(self, file: Path) -> bytes:
        with file.open("rb") as opened:

            def read(start: int, stop: int) -> bytes:
                opened.seek(start)
                return opened.read(stop - start)

            return b"".join(read(*own) for own in self._ranges(read))

    def _ranges(self, read: Callable[[int, int], bytes]) -> list[Range]:
        """Return where the tensors lie, with neighbours joined."""
        ranges: list[Range] = []
        try:
            if not 0 < (size := int.from_bytes(read(0, 8), "little")) <= LARGEST_TABLE_BYTES:
                raise ValueError(size)
            table = json.loads(read(8, 8 + size))
            for name in sorted(name for name in table if re.fullmatch(self.names, name)):
                start, stop = (8 + size + offset for offset in table[name]["data_offsets"])
                ranges.append(
                    (ranges.pop()[0] if ranges and ranges[-1][1] == start else start, stop)
                )
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise GenrestreamError(
                f"that is not the {self.file_name} of {self.repository}"
            ) from error
        return ranges

    def _request(self, start: int, stop: int) -> Iterator[bytes]:
        import huggingface_hub as hub  # slow to load

        url = hub.hf_hub_url(self.repository, self.file_name, revision=self.revision)
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        timeout = hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
        try:
            with hub.get_session().stream("GET", url, headers=headers, timeout=timeout) as reply:
                if reply.status_code != 206:  # a server that ignores the range answers 200
                    raise ConnectionError(f"HTTP {reply.status_code}")
                for chunk in reply.iter_bytes():
                    if (start := start + len(chunk)) > stop:
                        raise ConnectionError("it sent more than was asked for")
                    yield chunk
            if start < stop:
                raise ConnectionError("it broke off")
        except Exception as error:  # which HTTP library raises depends on the version
            cause = error if isinstance(error, ConnectionError) else type(error).__name__
            raise GenrestreamError(
                f"could not download {self.file_name} of {self.repository} ({cause}); check "
                f"HF_ENDPOINT and any proxy, or fetch that file elsewhere and give it to "
                f"`genrestream models get default --from`"
            ) from error
