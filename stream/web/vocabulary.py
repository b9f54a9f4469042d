"""The genres and styles that the owner can choose from."""

from starlette.requests import Request

from ..manifold.catalogue import bundled_labels
from ..service.read_queues import Lane
from ..store.corrections import own_labels
from .context import archive_of, board_of


async def known_labels(request: Request, lane: Lane) -> dict[str, list[str]]:
    """Each genre's styles: those of the running models, and those of earlier corrections."""
    archive, stations = archive_of(request), board_of(request).stations.values()
    labels = await archive.read(own_labels, lane) if archive.exists else []
    for facts in {station.model.name: station.model.facts for station in stations}.values():
        labels += [(g, style) for g in facts.genres for style in [None, *facts.styles.get(g, ())]]
    styles: dict[str, set[str]] = {}
    for genre, style in labels if stations else labels + bundled_labels():
        styles.setdefault(genre, set()).update(filter(None, [style]))
    return {genre: sorted(styles[genre]) for genre in sorted(styles)}
