"""The routes for corrections: making and undoing them, and retraining a model on them.

The API calls a retrained version of a model a "lesson".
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
from ..service.teaching import Teacher
from ..store.corrections import OwnerLabel, correct, count_examples, owner_labels, undo
from ..store.history import History
from ..store.model_versions import StoredVersion
from .endpoints import history_reader_of, json, live_state_of, read_json

MAX_SEGMENTS = 1_000  # in one correction
Name = Annotated[str, msgspec.Meta(max_length=64, pattern=r"^[^\0-\x1f\x7f-\x9f]*\Z")]


class _CorrectionBody(msgspec.Struct, forbid_unknown_fields=True):
    """A request to relabel segments. Without a state or a genre, it confirms their labels."""

    segments: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_SEGMENTS)]
    state: Literal["speech", "noise", "silence"] | None = None
    genre: Name | None = None
    style: Name | None = None

    def label(self, known: dict[str, list[str]]) -> OwnerLabel | None:
        """Return the requested label, or None if the request only confirms the present labels.

        `known` maps the existing genres to their styles. A name in it keeps its letter case.
        """
        genre, style = ((name or "").strip() or None for name in (self.genre, self.style))
        if (self.state and genre) or (not genre and (style or self.genre is not None)):
            raise HTTPException(400, "expected a `state`, or a `genre` and perhaps its `style`")
        if genre:
            genre = _known_spelling(distinct_names([genre])[0], known)
            return OwnerLabel(
                "music", genre, style and _known_spelling(style, known.get(genre, ()))
            )
        return OwnerLabel(self.state) if self.state else None


class _ModelChoiceBody(msgspec.Struct, forbid_unknown_fields=True):
    model_version: str | None = msgspec.field(name="lesson")


async def known_labels(request: Request, queue: ReadQueue) -> dict[str, list[str]]:
    """Return the genres that the owner can choose from, each with its styles.

    They come from earlier corrections and the running models, or the bundled models if none runs.
    """
    reader, stations = history_reader_of(request), live_state_of(request).stations.values()
    labels = await reader.read(owner_labels, queue) if reader.exists else []
    for facts in {station.model.name: station.model.facts for station in stations}.values():
        labels += [(g, style) for g in facts.genres for style in [None, *facts.styles.get(g, ())]]
    styles: dict[str, set[str]] = {}
    for genre, style in labels if stations else labels + bundled_labels():
        styles.setdefault(genre, set()).update(filter(None, [style]))
    return {genre: sorted(styles[genre]) for genre in sorted(styles)}


async def add_correction(request: Request) -> Response:
    """Correct or confirm the labels of segments, and return an id for undoing the change."""
    body = await read_json(request, _CorrectionBody, 64 * MAX_SEGMENTS)
    reader = history_reader_of(request)
    label = body.label(await known_labels(request, ReadQueue.URGENT))
    change = await reader.change(lambda history: correct(history, body.segments, label))
    return json({"change": change}, 201)


async def undo_correction(request: Request) -> Response:
    """Undo a correction, for all of its segments or only for the one named by `segment`."""
    change, segment = request.path_params["change"], request.query_params.get("segment")
    if not await history_reader_of(request).change(lambda history: undo(history, change, segment)):
        raise HTTPException(404, "there is no such correction: it may have been undone already")
    return Response(status_code=204)


async def list_models(request: Request) -> Response:
    """Return the models in use, their retrained versions, and the number of usable corrections."""
    reader, in_use = history_reader_of(request), _teacher(request).models.values()
    corrections = await reader.read(count_examples) if reader.exists else 0
    models = [await _model_object(request, model) for model in in_use]
    return json({"corrections": corrections, "models": models})


async def start_teaching(request: Request) -> Response:
    """Start retraining a model on the owner's corrections, in the background."""
    _teacher(request).start(_requested_model(request))
    return json(await _model_object(request, _requested_model(request)), 202)


async def activate_version(request: Request) -> Response:
    """Switch a model to the requested retrained version, or back to the original for null."""
    choice = await read_json(request, _ModelChoiceBody)
    await asyncio.shield(_teacher(request).use(_requested_model(request), choice.model_version))
    return json(await _model_object(request, _requested_model(request)))


def _known_spelling(name: str, known: Iterable[str]) -> str:
    """Return the known name that differs from `name` only in letter case, or else `name`.

    Otherwise one capital letter would split a genre in two in every report.
    """
    alike = [other for other in known if other.casefold() == name.casefold()]
    return name if name in alike or not alike else alike[0]


def _teacher(request: Request) -> Teacher:
    teacher: Teacher = request.app.state.teacher
    return teacher


def _requested_model(request: Request) -> LoadedModel:
    if not (model := _teacher(request).models.get(request.path_params["id"])):
        raise HTTPException(404, "There is no such model: see /api/models.")
    return model


async def _model_object(request: Request, model: LoadedModel) -> dict[str, object]:
    teacher, history = _teacher(request), history_reader_of(request).path
    base_model_id = model.base.base_model_id
    # Ask this first, so that the new model version is listed as soon as learning has ended.
    learning = teacher.base_model_id == base_model_id
    versions = History(history).model_versions if history else None
    kept = await asyncio.to_thread(versions.of, base_model_id) if versions else []
    stations = live_state_of(request).stations.items()
    return {
        "id": base_model_id,
        "name": model.base.name.name,
        "sources": [name for name, s in stations if s.model.base.base_model_id == base_model_id],
        "teachable": model.facts.teachable,
        "learning": learning,
        "problem": teacher.problems.get(base_model_id),
        "lesson": None if model.name == model.base.name else model.name.digest,
        "lessons": [*map(_version_object, kept)],
    }


def _version_object(kept: StoredVersion) -> dict[str, object]:
    version = kept.model_version
    facts = {"id": kept.digest, "made": version.made, "learned": len(version.learned)}
    return facts | {"left_out": version.left_out, "comparison": version.comparison._asdict()}


ROUTES = [
    Route("/api/corrections", add_correction, methods=["POST"]),
    Route("/api/corrections/{change}", undo_correction, methods=["DELETE"]),
    Route("/api/models", list_models),
    Route("/api/models/{id}", activate_version, methods=["PUT"]),
    Route("/api/models/{id}/lessons", start_teaching, methods=["POST"]),
]
