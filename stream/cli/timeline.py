"""`genrestream timeline`."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .. import defaults
from ..common.text import clock, printable
from ..errors import GenrestreamError
from ..events import Segment, label, long_label, with_camelot
from . import console, options
from .console import announce_compilation, guess, one_format, print_csv, report
from .models import prepare

if TYPE_CHECKING:
    from ..tagging import Tagger

COLUMNS = (
    "start",
    "end",
    "label",
    "state",
    "genre",
    "confidence",
    "sure",
    "style",
    "style_sure",
    "bpm",
    "key",
    "title",
)


def timeline(
    file: Annotated[Path, Argument(metavar="FILE", help="A recorded show or mix.")],
    model: options.Model = defaults.MODEL,
    json: options.Json = False,
    csv: options.Csv = False,
    audacity: Annotated[bool, Option("--audacity", help="Print Audacity labels.")] = False,
    chapters: console.Chapters = False,
    cue: console.Cue = False,
    bpm_range: options.BpmRange = None,
    silence_db: options.SilenceDb = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """List the segments of a recording, at full speed."""
    from ..audio.files import is_pipe_or_device, tagged_title
    from ..model.genre_model import Model
    from ..tagging import Tagger

    form = one_format(json=json, csv=csv, audacity=audacity, chapters=chapters, cue=cue)
    announce_compilation()
    prepare([model], no_fetch)
    hearing = options.hearing(silence_db, bpm_range)
    tagger = Tagger(Model.load(model), source=printable(file.stem), **hearing)
    title = None if is_pipe_or_device(file) else tagged_title(file)
    tagger.set_title(title)
    segments = _segments(file, tagger)
    if form in console.FORMS:
        timed = ((segment.start, segment.end, segment) for segment in segments)
        return console.print_tracklist(timed, form, title or file.stem, file.name)
    first = next(segments)  # a file that cannot be read gets no header
    return _print(chain([first], segments), form)


def _segments(file: Path, tagger: "Tagger") -> Iterator[Segment]:
    from ..audio.decoding import decode_file
    from ..audio.files import truncation_notice

    def report_truncation(share_present: float) -> None:
        if notice := truncation_notice(file, share_present):
            report(notice)

    try:
        for block in decode_file(file, report_truncation):
            yield from (event for event in tagger.feed(block) if isinstance(event, Segment))
    except GenrestreamError:
        yield from tagger.flush()  # what did play is still worth having
        raise
    last = tagger.flush()
    if not last or (last[0].start, last[0].state) == (0, "warming"):
        raise GenrestreamError(f"{file} is too short: a segment takes at least 2.5 s of sound")
    yield from last


def _print(segments: Iterable[Segment], form: str) -> None:
    if form == "csv":
        rows = ([(vars(s) | {"label": label(s)})[name] for name in COLUMNS] for s in segments)
        return print_csv(COLUMNS, rows)
    if form == "table":
        print(f"{'start':>8}  {'end':>8}  {'label':<26}  confidence  {'BPM':>5}  key")
    for s in segments:
        if form == "json":
            print(s.to_json(), flush=True)
        elif form == "audacity":
            print(f"{s.start:.3f}\t{s.end:.3f}\t{printable(long_label(s))}")
        else:
            times, bpm = f"{clock(s.start):>8}  {clock(s.end):>8}", f"{s.bpm:.1f}" if s.bpm else ""
            facts = f"{guess(s):<26}  {s.confidence:<10.0%}  {bpm:>5}  {with_camelot(s.key)}"
            print(f"{times}  {facts}".rstrip())
    return None
