"""The owner confirms and changes labels."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..manifold.genres import distinct_names
from ..service.read_queues import Lane
from ..store.corrections import Label, correct, undo
from .context import archive_of, body_of
from .replies import json
from .vocabulary import known_labels

MOST_SEGMENTS = 1_000  # at once
Name = Annotated[str, msgspec.Meta(max_length=64, pattern=r"^[^\0-\x1f\x7f-\x9f]*\Z")]


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    """With no label, it confirms."""

    segments: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MOST_SEGMENTS)]
    state: Literal["speech", "noise", "silence"] | None = None
    genre: Name | None = None
    style: Name | None = None

    def label(self, known: dict[str, list[str]]) -> Label | None:
        genre, style = ((name or "").strip() or None for name in (self.genre, self.style))
        if (self.state and genre) or (not genre and (style or self.genre is not None)):
            raise HTTPException(400, "expected a `state`, or a `genre` and perhaps its `style`")
        if genre:
            genre = _as_known(distinct_names([genre])[0], known)
            return Label("music", genre, style and _as_known(style, known.get(genre, ())))
        return Label(self.state) if self.state else None


async def make(request: Request) -> Response:
    wanted, archive = await body_of(request, Correction, 64 * MOST_SEGMENTS), archive_of(request)
    label = wanted.label(await known_labels(request, Lane.URGENT))
    change = await archive.change(lambda own: correct(own, archive.clips, wanted.segments, label))
    return json({"change": change}, 201)


async def take_back(request: Request) -> Response:
    change, segment = request.path_params["change"], request.query_params.get("segment")
    if not await archive_of(request).change(lambda history: undo(history, change, segment)):
        raise HTTPException(404, "there is no such correction: it may have been undone already")
    return Response(status_code=204)


def _as_known(name: str, known: Iterable[str]) -> str:
    """Or one capital letter would split a genre in every report."""
    alike = [own for own in known if own.casefold() == name.casefold()]
    return name if name in alike or not alike else alike[0]


ROUTES = [
    Route("/api/corrections", make, methods=["POST"]),
    Route("/api/corrections/{change}", take_back, methods=["DELETE"]),
]
