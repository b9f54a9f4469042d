"""Parses the audio of MPEG-DASH manifests (ISO/IEC 23009-1).

A small manifest can describe a huge number of parts (media segments), so every count and length has
a limit.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple
from urllib.parse import urljoin
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...common.http_client import Span
from ...common.urls import LONGEST_URL
from ...errors import GenrestreamError
from . import playlists
from .playlists import DRM, LONGEST_PART_S, Location, Manifest, Part

MOST_PARTS = 50_000  # any further ones are left out
MOST_PERIODS = 200
MOST_URL_CHARACTERS = 20_000_000  # of all the parts together, each of which repeats the base URL
LARGEST_NUMBER = 2**64  # as in the standard's schema
MOST_VARIABLES = 16  # in a template
LIVE_WINDOW_S = 180  # of a live presentation, only the newest parts are listed
# These are refused: an XML parser copies entities, defaults and namespaces into many elements.
MULTIPLYING = re.compile(
    r"""<!(?:ENTITY|ATTLIST)|\sxmlns[^\s=]*+\s*+=\s*+(?:"[^"]{200}|'[^']{200})"""
)
DURATION = re.compile(
    r"P(?:0Y)?(?:0M)?(?:(\d+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?", re.ASCII
)
VARIABLE = re.compile(r"\$(RepresentationID|Number|Time|Bandwidth|)(?:%0(\d\d?)d)?\$")


class _PeriodAudio(NamedTuple):
    """The audio representation that was chosen for one period of a manifest."""

    levels: list[Element]  # period, adaptation set and representation; each inherits from above
    base: str
    start: float
    seconds: float

    def find_all(self, tag: str) -> list[Element]:
        """Return the child elements with this tag at every level, outermost first."""
        return [found for level in self.levels for found in level.iterfind(f"{{*}}{tag}")]


class _Run(NamedTuple):
    """Consecutive media segments of equal length. Times are in the manifest's timescale units."""

    first_index: int
    time: int
    length: int
    parts: int


def is_manifest(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(re.search(r"<(\w+:)?MPD\b", text[:2_000]))


def whole_files(text: str, base: str) -> list[str]:
    """Return the audio's URL in a list if it is a single file, or [] if it is in media segments.

    Raises GenrestreamError if the manifest is malformed or has no usable audio.
    """
    with _translate_errors():
        audio = _audio_periods(_root(text))[0]
        in_parts = audio.find_all("SegmentTemplate") or audio.find_all("SegmentList")
        return [] if in_parts or not audio.base else playlists.resolve_links([audio.base], base)


def parse(text: str, base: str, now: float) -> Manifest:
    """Parse a manifest from the URL `base`, listing the media segments at the Unix time `now`.

    Raises GenrestreamError if the manifest is malformed, too large, or protected by DRM.
    """
    with _translate_errors():
        root, age = _root(text), None
        if live := root.get("type") == "dynamic":
            began = datetime.fromisoformat(root.attrib["availabilityStartTime"])
            age = now - began.replace(tzinfo=began.tzinfo or UTC).timestamp()
        parts = (part for audio in _audio_periods(root) for part in _parts(audio, age))
        delay_s = _seconds(root.get("suggestedPresentationDelay"), 0.0)
        available_s = _seconds(root.get("timeShiftBufferDepth"), math.inf)
        return Manifest(base, list(_limited(parts)), not live, min(delay_s, available_s))


def _limited(parts: Iterator[Part]) -> Iterator[Part]:
    """Yield the media segments, within the limits on their number and their URLs' total length."""
    characters = 0
    for part in islice(parts, MOST_PARTS):
        characters += len(part.link.reference) if part.link else 0
        if characters > MOST_URL_CHARACTERS:
            raise GenrestreamError(
                f"the URLs in the station's DASH manifest add up to more than "
                f"{MOST_URL_CHARACTERS:,} characters"
            )
        yield part


def _checked_length(url: str) -> str:
    if len(url) > LONGEST_URL:
        raise GenrestreamError(
            f"the station's DASH manifest has a URL of more than {LONGEST_URL:,} characters"
        )
    return url


def _base(base: str, levels: list[Element]) -> str:
    for level in levels:
        base = _checked_length(urljoin(base, level.findtext("{*}BaseURL", "").strip()))
    return base


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (ElementTree.ParseError, ArithmeticError, LookupError, ValueError) as error:
        raise GenrestreamError("the station's DASH manifest is malformed") from error


def _root(text: str) -> Element:
    if MULTIPLYING.search(text):
        raise ValueError
    return ElementTree.fromstring(text.strip())


def _audio_periods(root: Element) -> list[_PeriodAudio]:
    """Return the audio of each period. Raises GenrestreamError if there is none, or it has DRM."""
    audios, start, periods = [], 0.0, root.findall("{*}Period")[-MOST_PERIODS:]
    base = _base("", [root])
    for period, following in zip(periods, [*periods[1:], None], strict=False):
        start = _seconds(period.get("start"), start)
        ends = (
            root.get("mediaPresentationDuration") if following is None else following.get("start")
        )
        seconds = _seconds(period.get("duration"), _seconds(ends, math.inf) - start)
        if choice := _audio_in(period):
            levels = [period, *choice]
            audios.append(_PeriodAudio(levels, _base(base, levels), start, seconds))
        start += seconds
    if not audios:
        raise GenrestreamError("the station's DASH manifest lists no audio")
    if root.findall("{*}ContentProtection") or any(s.find_all("ContentProtection") for s in audios):
        raise GenrestreamError(DRM)
    return audios


def _audio_in(period: Element) -> tuple[Element, Element] | None:
    """Return a period's main audio adaptation set and its first representation, or None."""
    choices = [
        (group, first)
        for group in period.iterfind("{*}AdaptationSet")
        if (first := group.find("{*}Representation")) is not None
        and "audio" in f"{group.get('contentType')}{group.get('mimeType')}{first.get('mimeType')}"
    ]
    return min(choices, key=lambda c: c[0].find("{*}Role[@value='main']") is None, default=None)


def _parts(audio: _PeriodAudio, age: float | None) -> Iterator[Part]:
    """Yield a period's media segments. `age` is a live manifest's age in seconds, or else None."""
    descriptions = audio.find_all("SegmentTemplate") or audio.find_all("SegmentList")
    attributes = {name: value for element in descriptions for name, value in element.attrib.items()}
    scale = int(attributes.get("timescale", 1))
    zero = int(attributes.get("presentationTimeOffset", 0))
    listed = [url for element in descriptions for url in element.iterfind("{*}SegmentURL")]
    timeline = [
        run for element in descriptions for run in element.iterfind("{*}SegmentTimeline/{*}S")
    ]
    until = scale * min(audio.seconds, math.inf if age is None else age - audio.start)
    if timeline:
        runs = list(_timeline(timeline, zero + until, live=age is not None))
    else:
        length = int(attributes["duration"])
        count = len(listed) or (math.ceil if age is None else math.floor)(until / length)
        runs = [_Run(0, zero, length, max(count, 0))]
    if not all(0 < run.length / scale <= LONGEST_PART_S for run in runs):
        raise ValueError
    end = runs[-1].time + runs[-1].length * runs[-1].parts
    since = None if age is None or listed else end - LIVE_WINDOW_S * scale
    first_number = int(attributes.get("startNumber", 1))

    def location(element: Element, url: str, span: str) -> Location:
        reference = _checked_length(urljoin(audio.base, element.get(url, "")))
        return Location(reference, _span(element.get(span)))

    inits = [element for d in descriptions for element in d.iterfind("{*}Initialization")]
    init = location(inits[0], "sourceURL", "range") if inits else None
    if "initialization" in attributes:
        init = _template(attributes["initialization"], audio)(first_number, zero)
    media = None if listed else _template(attributes["media"], audio)
    for index, time, length in islice(_times(runs, since), len(listed) or None):
        number = first_number + index
        link = media(number, time) if media else location(listed[index], "media", "mediaRange")
        sliding = listed and not timeline  # such a list's times restart at each reload
        order = number if sliding else (time - zero) / scale
        yield Part(audio.start + order, length / scale, link, init)


def _template(template: str, audio: _PeriodAudio) -> Callable[[int, int], Location]:
    """Return a function from a media segment's number and time to its link."""
    attributes = audio.levels[-1].attrib
    fixed = {"RepresentationID": attributes.get("id"), "Bandwidth": attributes.get("bandwidth")}

    def escaped(text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}")

    def field(variable: re.Match[str]) -> str:
        name, width = variable[1], int(variable[2] or 1)
        if name in fixed:
            return escaped(_checked_length(str(fixed[name]))).zfill(width)
        return f"{{{name}:0{width}d}}" if name else "$"

    pattern, variables = VARIABLE.subn(field, escaped(_checked_length(template)))
    if variables > MOST_VARIABLES:
        raise ValueError
    pattern = urljoin(escaped(audio.base), pattern)
    return lambda number, time: Location(_checked_length(pattern.format(Number=number, Time=time)))


def _timeline(entries: list[Element], until: float, *, live: bool) -> Iterator[_Run]:
    """Yield a run of equally long media segments for each entry of a SegmentTimeline.

    An entry with `r="-1"` repeats until the next entry or, if it is the last, until the time
    `until`.
    """
    index = time = 0
    for entry, following in zip(entries, [*entries[1:], None], strict=True):
        time, length = int(entry.get("t", time)), int(entry.attrib["d"])
        if max(abs(time), index) > LARGEST_NUMBER:
            raise ValueError
        if (count := int(entry.get("r", 0)) + 1) <= 0:
            end = until if following is None else int(following.attrib["t"])
            # At the live edge, a part cannot be fetched until it is complete.
            rounded = math.floor if live and following is None else math.ceil
            count = max(rounded((end - time) / length), 0)
        yield _Run(index, time, length, count)
        index, time = index + count, time + count * length


def _times(runs: list[_Run], since: int | None) -> Iterator[tuple[int, int, int]]:
    """Yield each media segment's index, start and length, skipping those that end by `since`."""
    for run in runs:
        skipped = 0 if since is None else max((since - run.time) // run.length, 0)
        for n in range(skipped, run.parts):
            yield run.first_index + n, run.time + n * run.length, run.length


def _span(text: str | None) -> Span | None:
    if not text:
        return None
    first, last = map(int, text.split("-"))
    return first, last + 1 - first


def _seconds(text: str | None, otherwise: float) -> float:
    """Parse an ISO 8601 duration into seconds. Return `otherwise` if it is missing or invalid."""
    if not (found := DURATION.fullmatch(text or "")):
        return otherwise
    units = zip(found.groups("0"), (86_400, 3600, 60, 1), strict=True)
    return sum(float(count) * unit for count, unit in units)
