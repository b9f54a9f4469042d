"""Renders an evaluation as one self-contained HTML page, with a picture of the diffusion map."""

from collections.abc import Iterable
from html import escape
from itertools import cycle

import numpy as np

from ..audio import Floats
from ..common.text import format_percent
from ..model.classifiers import MapClassifier
from ..model.genre_model import Model
from .evaluation import Evaluation

WIDTH, HEIGHT, MARGIN = 600, 480, 24
LEGEND_ROWS, ROW_HEIGHT, COLUMN_WIDTH = 24, 18, 170
GOLDEN_ANGLE = 137.5  # keeps any number of hues apart
# SVG marker paths, relative to a point. They tell genres apart where colour cannot.
SHAPES = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-2.6-2.6h5.2v5.2h-5.2z",
    "m0-3.4l3.4 6h-6.8z",
    "m0-3.6l3.6 3.6l-3.6 3.6l-3.6-3.6z",
    "m0 3.4l3.4-6h-6.8z",
    "m-1-3.5h2v2.5h2.5v2h-2.5v2.5h-2v-2.5h-2.5v-2h2.5z",
    "m-3.5 2a3.5 4 0 0 1 7 0z",
)

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: left; border-bottom: 1px solid #ddd }
.matrix { overflow-x: auto }
.matrix td { text-align: center; min-width: 1.6rem }
.matrix thead th { writing-mode: vertical-rl; rotate: 180deg; border: 0 }
svg { max-width: 100%; height: auto }
"""


def map_picture(by_genre: list[Floats], genres: Iterable[str]) -> str:
    """Return an SVG scatter plot of each genre's points in the first two diffusion coordinates."""
    planes = [points[:, :2][:, [0, -1]] * [1, -1] for points in by_genre]
    lowest, span = np.vstack(planes).min(axis=0), np.ptp(np.vstack(planes), axis=0)
    scale = (np.array([WIDTH, HEIGHT]) - 3 * MARGIN) / np.where(span > 0, span, 1)
    parts = []
    for n, (genre, points, shape) in enumerate(zip(genres, planes, cycle(SHAPES))):
        column, row = divmod(n, LEGEND_ROWS)
        left, top = WIDTH + MARGIN + column * COLUMN_WIDTH, MARGIN + row * ROW_HEIGHT
        places = [(left, top), *((points - lowest) * scale + [2 * MARGIN, MARGIN])]
        marks = "".join(f"M{x:.1f} {y:.1f}{shape}" for x, y in places)
        parts.append(f'<path fill="hsl({n * GOLDEN_ANGLE + 210} 70% 45% / .7)" d="{marks}"/>')
        parts.append(f'<text x="{left + 10}" y="{top + 4}">{escape(genre)}</text>')
    width = WIDTH + MARGIN + COLUMN_WIDTH * -(-len(by_genre) // LEGEND_ROWS)
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {HEIGHT}"
font-family="system-ui, sans-serif" font-size="13" role="img" aria-label="The diffusion map">
<rect width="100%" height="100%" fill="white"/>
<path d="M{1.5 * MARGIN} {MARGIN / 2}V{HEIGHT - 1.5 * MARGIN}H{WIDTH}" fill="none" stroke="grey"/>
<text x="{WIDTH / 2}" y="{HEIGHT - MARGIN / 2}">λ₁ψ₁</text>
<text transform="translate({MARGIN} {HEIGHT / 2}) rotate(-90)">λ₂ψ₂</text>
{"".join(parts)}
</svg>
"""


def report_page(result: Evaluation, model: Model) -> str:
    """Return the HTML page that reports an evaluation and shows the model's map."""
    genres = (
        (name, scores.tracks, format_percent(scores.recall), format_percent(scores.precision))
        for name, scores in (result.genres | result.styles).items()
    )
    suspects = (
        (s.label, s.sounds_like, format_percent(s.confidence), s.file) for s in result.suspects
    )
    listing = _table(("label", "sounds like", "confidence", "file"), suspects)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>genrestream evaluation</title><style>{STYLE}</style>
<h1>Evaluation</h1>
<p>{"<br>".join(map(escape, result.summary()))}</p>
<h2>Genres</h2>
{_table(("genre", "tracks", "recall", "precision"), genres)}
<h2>Confusion matrix</h2>
<p>Each row is a label, and each column an answer.</p>
<div class="matrix">{_confusion_table(result)}</div>
<h2>Diffusion map</h2>
{_map_section(model)}
<h2>Tracks that may be mislabelled</h2>
{listing if result.suspects else "<p>None.</p>"}
</html>
"""


def _map_section(model: Model) -> str:
    if not isinstance(model.classifier, MapClassifier):
        return "<p>This model has no map.</p>"
    note = "<p>These are the model's training tracks. With new music, the genres overlap more.</p>"
    return note + map_picture(model.examples(), model.genres)


def _confusion_table(result: Evaluation) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in ("", *result.genres))
    rows = []
    for name, counts in zip(result.genres, result.confusion, strict=True):
        cells = "".join(
            f'<td style="background: rgb(60 140 255 / {0.8 * count / max(sum(counts), 1):.2f})">'
            f"{count or ''}</td>"
            for count in counts
        )
        rows.append(f"<tr><th>{escape(name)}</th>{cells}</tr>")
    return f"<table><thead><tr>{head}</tr></thead>{''.join(rows)}</table>"


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"
