"""The command `genrestream timeline`."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .. import defaults
from ..common.text import format_duration, printable
from ..errors import GenrestreamError
from ..events import Segment, label, long_label, with_camelot
from . import console, options
from .console import announce_compilation, print_csv, printable_label, report

if TYPE_CHECKING:
    from ..tagging import Tagger

CSV_HEADER = "start,end,label,state,genre,confidence,sure,style,style_sure,bpm,key,title"


def timeline(
    file: Annotated[Path, Argument(metavar="FILE", help="Give a recorded show or mix.")],
    model: options.Model = defaults.MODEL,
    json: options.Json = False,
    csv: options.Csv = False,
    audacity: Annotated[bool, Option("--audacity", help="Print labels for Audacity.")] = False,
    chapters: options.Chapters = False,
    cue: options.Cue = False,
    bpm_range: options.BpmRange = None,
    silence_db: options.SilenceDb = None,
    no_fetch: options.NoFetch = False,
) -> None:
    """List the tracks of a recorded mix or show, with their genres.

    The recording is divided into segments. A segment is one track, or a period of speech, noise or
    silence. The analysis takes much less time than playing the recording.

    \b
    Examples:
      genrestream timeline show.mp3
      genrestream timeline set.flac --cue > set.cue
    """
    from ..audio.files import is_pipe_or_device, tagged_title
    from ..model.genre_model import Model
    from ..tagging import Tagger
    from .downloads import prepare_weights

    form = options.output_format(json=json, csv=csv, audacity=audacity, chapters=chapters, cue=cue)
    announce_compilation()
    prepare_weights([model], no_fetch)
    settings = options.analysis_settings(silence_db, bpm_range)
    tagger = Tagger(Model.load(model), source=printable(file.stem), **settings)
    title = None if is_pipe_or_device(file) else tagged_title(file)
    tagger.set_title(title)
    segments = _tag_file(file, tagger)
    if form in console.TRACKLIST_FORMATS:
        timed = ((segment.start, segment.end, segment) for segment in segments)
        return console.print_tracklist(timed, form, title or file.stem, file.name)
    first = next(segments)  # if the file cannot be read, fail before printing the header
    return _print_segments(chain([first], segments), form)


def _tag_file(file: Path, tagger: "Tagger") -> Iterator[Segment]:
    """Yield the file's segments. Raises GenrestreamError if it is unreadable or too short."""
    from ..audio.decoding import decode_file
    from ..audio.files import truncation_notice

    def report_truncation(share_present: float) -> None:
        if notice := truncation_notice(file, share_present):
            report(notice)

    try:
        for block in decode_file(file, report_truncation):
            yield from (event for event in tagger.feed(block) if isinstance(event, Segment))
    except GenrestreamError:
        yield from tagger.flush()  # keep the segments from before the damage
        raise
    last = tagger.flush()
    if not last or (last[0].start, last[0].state) == (0, "warming"):
        raise GenrestreamError(f"{file} is too short: a segment takes at least 2.5 s of sound")
    yield from last


def _print_segments(segments: Iterable[Segment], form: str) -> None:
    if form == "csv":
        columns = CSV_HEADER.split(",")
        rows = ([(vars(s) | {"label": label(s)})[name] for name in columns] for s in segments)
        return print_csv(columns, rows)
    if form == "table":
        print(f"{'start':>8}  {'end':>8}  {'label':<26}  confidence  {'BPM':>5}  key")
    for s in segments:
        if form == "json":
            print(s.to_json(), flush=True)
        elif form == "audacity":
            print(f"{s.start:.3f}\t{s.end:.3f}\t{printable(long_label(s))}")
        else:
            times, bpm = (
                f"{format_duration(s.start):>8}  {format_duration(s.end):>8}",
                f"{s.bpm:.1f}" if s.bpm else "",
            )
            facts = f"{s.confidence:<10.0%}  {bpm:>5}  {with_camelot(s.key)}"
            print(f"{times}  {printable_label(s):<26}  {facts}".rstrip())
    return None
