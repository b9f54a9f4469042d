"""The owner confirms and changes labels.

The genres and styles that the owner can choose from.

The models in use, and teaching them the corrections.
"""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..events import distinct_names
from ..model.catalogue import bundled_labels
from ..outputs.live_state import LoadedModel
from ..service.history_reader import ReadQueue
from ..service.teaching import Teaching
from ..store.corrections import Label, correct, count_examples, own_labels, undo
from ..store.history import History
from ..store.model_versions import Kept
from .endpoints import body_of, history_reader_of, json, live_state_of


async def known_labels(request: Request, lane: ReadQueue) -> dict[str, list[str]]:
    """Each genre's styles: those of the running models, and those of earlier corrections."""
    archive, stations = history_reader_of(request), live_state_of(request).stations.values()
    labels = await archive.read(own_labels, lane) if archive.exists else []
    for facts in {station.model.name: station.model.facts for station in stations}.values():
        labels += [(g, style) for g in facts.genres for style in [None, *facts.styles.get(g, ())]]
    styles: dict[str, set[str]] = {}
    for genre, style in labels if stations else labels + bundled_labels():
        styles.setdefault(genre, set()).update(filter(None, [style]))
    return {genre: sorted(styles[genre]) for genre in sorted(styles)}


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
    wanted, archive = (
        await body_of(request, Correction, 64 * MOST_SEGMENTS),
        history_reader_of(request),
    )
    label = wanted.label(await known_labels(request, ReadQueue.URGENT))
    change = await archive.change(
        lambda history: correct(history, history.clips, wanted.segments, label)
    )
    return json({"change": change}, 201)


async def take_back(request: Request) -> Response:
    change, segment = request.path_params["change"], request.query_params.get("segment")
    if not await history_reader_of(request).change(lambda history: undo(history, change, segment)):
        raise HTTPException(404, "there is no such correction: it may have been undone already")
    return Response(status_code=204)


def _as_known(name: str, known: Iterable[str]) -> str:
    """Or one capital letter would split a genre in every report."""
    alike = [own for own in known if own.casefold() == name.casefold()]
    return name if name in alike or not alike else alike[0]


class ModelChoice(msgspec.Struct, forbid_unknown_fields=True):
    model_version: str | None = msgspec.field(name="lesson")


async def models(request: Request) -> Response:
    archive, in_use = history_reader_of(request), _teaching(request).models.values()
    return json(
        {
            "corrections": await archive.read(count_examples) if archive.exists else 0,
            "models": [await _described(request, model) for model in in_use],
        }
    )


async def teach(request: Request) -> Response:
    _teaching(request).start(_named(request))
    return json(await _described(request, _named(request)), 202)


async def choose(request: Request) -> Response:
    choice = await body_of(request, ModelChoice)
    await asyncio.shield(_teaching(request).use(_named(request), choice.model_version))
    return json(await _described(request, _named(request)))


def _teaching(request: Request) -> Teaching:
    teaching: Teaching = request.app.state.teaching
    return teaching


def _named(request: Request) -> LoadedModel:
    if not (model := _teaching(request).models.get(request.path_params["id"])):
        raise HTTPException(404, "There is no such model: see /api/models.")
    return model


async def _described(request: Request, model: LoadedModel) -> dict[str, object]:
    teaching, history = _teaching(request), history_reader_of(request).path
    base_model_id = model.base.base_model_id
    # Ask this first, so that the new model version is listed as soon as learning has ended.
    learning = teaching.base_model_id == base_model_id
    kept = (
        await asyncio.to_thread(History(history).model_versions.of, base_model_id)
        if history
        else []
    )
    stations = live_state_of(request).stations.items()
    return {
        "id": base_model_id,
        "name": model.base.name.name,
        "sources": [
            name for name, station in stations if station.model.base.base_model_id == base_model_id
        ],
        "teachable": model.facts.teachable,
        "learning": learning,
        "problem": teaching.problems.get(base_model_id),
        "lesson": None if model.name == model.base.name else model.name.digest,
        "lessons": [*map(_version_object, kept)],
    }


def _version_object(kept: Kept) -> dict[str, object]:
    version = kept.model_version
    facts = {"id": kept.digest, "made": version.made, "learned": len(version.learned)}
    return facts | {"left_out": version.left_out, "comparison": version.comparison._asdict()}


ROUTES = [
    Route("/api/corrections", make, methods=["POST"]),
    Route("/api/corrections/{change}", take_back, methods=["DELETE"]),
    Route("/api/models", models),
    Route("/api/models/{id}", choose, methods=["PUT"]),
    Route("/api/models/{id}/lessons", teach, methods=["POST"]),
]
