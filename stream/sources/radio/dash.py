"""Reads MPEG-DASH manifests (ISO/IEC 23009-1), as far as audio needs."""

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
# An XML parser copies entities, default attributes and namespaces into every element using them.
MULTIPLYING = re.compile(
    r"""<!(?:ENTITY|ATTLIST)|\sxmlns[^\s=]*+\s*+=\s*+(?:"[^"]{200}|'[^']{200})"""
)
DURATION = re.compile(
    r"P(?:0Y)?(?:0M)?(?:(\d+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?", re.ASCII
)
VARIABLE = re.compile(r"\$(RepresentationID|Number|Time|Bandwidth|)(?:%0(\d\d?)d)?\$")


class PeriodAudio(NamedTuple):
    """The audio of one period."""

    levels: list[Element]  # from the period down to the representation: each inherits
    base: str
    start: float
    seconds: float

    def all(self, tag: str) -> list[Element]:
        return [found for level in self.levels for found in level.iterfind(f"{{*}}{tag}")]


class Run(NamedTuple):
    """Parts of one length that follow each other. Times are in the units of the timescale."""

    first_index: int
    time: int
    length: int
    parts: int


def is_manifest(text: str) -> bool:
    return text.lstrip().startswith("<") and bool(re.search(r"<(\w+:)?MPD\b", text[:2_000]))


def whole_files(text: str, base: str) -> list[str]:
    """The URL of its audio, if that is one file rather than parts. Raises GenrestreamError."""
    with _explained():
        sound = _sounds(_root(text))[0]
        in_parts = sound.all("SegmentTemplate") or sound.all("SegmentList")
        return [] if in_parts or not sound.base else playlists.resolved([sound.base], base)


def parse(text: str, base: str, now: float) -> Manifest:
    """Raises GenrestreamError."""
    with _explained():
        root, age = _root(text), None
        if live := root.get("type") == "dynamic":
            began = datetime.fromisoformat(root.attrib["availabilityStartTime"])
            age = now - began.replace(tzinfo=began.tzinfo or UTC).timestamp()
        parts = (part for sound in _sounds(root) for part in _parts(sound, age))
        delay_s = _seconds(root.get("suggestedPresentationDelay"), 0.0)
        kept_s = _seconds(root.get("timeShiftBufferDepth"), math.inf)
        return Manifest(base, list(_limited(parts)), not live, min(delay_s, kept_s))


def _limited(parts: Iterator[Part]) -> Iterator[Part]:
    characters = 0
    for part in islice(parts, MOST_PARTS):
        characters += len(part.link.reference) if part.link else 0
        if characters > MOST_URL_CHARACTERS:
            raise GenrestreamError(
                f"the URLs in the station's DASH manifest add up to more than "
                f"{MOST_URL_CHARACTERS:,} characters"
            )
        yield part


def _short(url: str) -> str:
    if len(url) > LONGEST_URL:
        raise GenrestreamError(
            f"the station's DASH manifest has a URL of more than {LONGEST_URL:,} characters"
        )
    return url


def _base(base: str, levels: list[Element]) -> str:
    for level in levels:
        base = _short(urljoin(base, level.findtext("{*}BaseURL", "").strip()))
    return base


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ElementTree.ParseError, ArithmeticError, LookupError, ValueError) as error:
        raise GenrestreamError("the station's DASH manifest is malformed") from error


def _root(text: str) -> Element:
    if MULTIPLYING.search(text):
        raise ValueError
    return ElementTree.fromstring(text.strip())


def _sounds(root: Element) -> list[PeriodAudio]:
    sounds, start, periods = [], 0.0, root.findall("{*}Period")[-MOST_PERIODS:]
    base = _base("", [root])
    for period, following in zip(periods, [*periods[1:], None], strict=False):
        start = _seconds(period.get("start"), start)
        ends = (
            root.get("mediaPresentationDuration") if following is None else following.get("start")
        )
        seconds = _seconds(period.get("duration"), _seconds(ends, math.inf) - start)
        if choice := _audio_in(period):
            levels = [period, *choice]
            sounds.append(PeriodAudio(levels, _base(base, levels), start, seconds))
        start += seconds
    if not sounds:
        raise GenrestreamError("the station's DASH manifest lists no audio")
    if root.findall("{*}ContentProtection") or any(s.all("ContentProtection") for s in sounds):
        raise GenrestreamError(DRM)
    return sounds


def _audio_in(period: Element) -> tuple[Element, Element] | None:
    """The first representation of its main set of audio."""
    choices = [
        (group, first)
        for group in period.iterfind("{*}AdaptationSet")
        if (first := group.find("{*}Representation")) is not None
        and "audio" in f"{group.get('contentType')}{group.get('mimeType')}{first.get('mimeType')}"
    ]
    return min(choices, key=lambda c: c[0].find("{*}Role[@value='main']") is None, default=None)


def _parts(sound: PeriodAudio, age: float | None) -> Iterator[Part]:
    """`age` is that of a live presentation."""
    descriptions = sound.all("SegmentTemplate") or sound.all("SegmentList")
    facts = {name: value for own in descriptions for name, value in own.attrib.items()}
    scale, zero = int(facts.get("timescale", 1)), int(facts.get("presentationTimeOffset", 0))
    listed = [url for own in descriptions for url in own.iterfind("{*}SegmentURL")]
    timeline = [run for own in descriptions for run in own.iterfind("{*}SegmentTimeline/{*}S")]
    until = scale * min(sound.seconds, math.inf if age is None else age - sound.start)
    if timeline:
        runs = list(_timeline(timeline, zero + until, live=age is not None))
    else:
        length = int(facts["duration"])
        count = len(listed) or (math.ceil if age is None else math.floor)(until / length)
        runs = [Run(0, zero, length, max(count, 0))]
    if not all(0 < run.length / scale <= LONGEST_PART_S for run in runs):
        raise ValueError
    end = runs[-1].time + runs[-1].length * runs[-1].parts
    since = None if age is None or listed else end - LIVE_WINDOW_S * scale
    first_number = int(facts.get("startNumber", 1))

    def named(element: Element, url: str, span: str) -> Location:
        return Location(_short(urljoin(sound.base, element.get(url, ""))), _span(element.get(span)))

    inits = [own for d in descriptions for own in d.iterfind("{*}Initialization")]
    init = named(inits[0], "sourceURL", "range") if inits else None
    if "initialization" in facts:
        init = _template(facts["initialization"], sound)(first_number, zero)
    media = None if listed else _template(facts["media"], sound)
    for index, time, length in islice(_times(runs, since), len(listed) or None):
        number = first_number + index
        link = media(number, time) if media else named(listed[index], "media", "mediaRange")
        sliding = listed and not timeline  # such a list's own times start anew at each reload
        order = number if sliding else (time - zero) / scale
        yield Part(sound.start + order, length / scale, link, init)


def _template(template: str, sound: PeriodAudio) -> Callable[[int, int], Location]:
    """Return a function from a part's number and time to its link."""
    attributes = sound.levels[-1].attrib
    fixed = {"RepresentationID": attributes.get("id"), "Bandwidth": attributes.get("bandwidth")}

    def escaped(text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}")

    def field(variable: re.Match[str]) -> str:
        name, width = variable[1], int(variable[2] or 1)
        if name in fixed:
            return escaped(_short(str(fixed[name]))).zfill(width)
        return f"{{{name}:0{width}d}}" if name else "$"

    pattern, variables = VARIABLE.subn(field, escaped(_short(template)))
    if variables > MOST_VARIABLES:
        raise ValueError
    pattern = urljoin(escaped(sound.base), pattern)
    return lambda number, time: Location(_short(pattern.format(Number=number, Time=time)))


def _timeline(entries: list[Element], until: float, *, live: bool) -> Iterator[Run]:
    """With `r="-1"`, an entry repeats until the next entry, or else `until` that time."""
    index = time = 0
    for entry, following in zip(entries, [*entries[1:], None], strict=True):
        time, length = int(entry.get("t", time)), int(entry.attrib["d"])
        if max(abs(time), index) > LARGEST_NUMBER:
            raise ValueError
        if (count := int(entry.get("r", 0)) + 1) <= 0:
            end = until if following is None else int(following.attrib["t"])
            # At the live edge, a part that has begun is not yet there to fetch.
            rounded = math.floor if live and following is None else math.ceil
            count = max(rounded((end - time) / length), 0)
        yield Run(index, time, length, count)
        index, time = index + count, time + count * length


def _times(runs: list[Run], since: int | None) -> Iterator[tuple[int, int, int]]:
    """Yield each part's index, start and length, without counting through those before `since`."""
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
    if not (found := DURATION.fullmatch(text or "")):
        return otherwise
    units = zip(found.groups("0"), (86_400, 3600, 60, 1), strict=True)
    return sum(float(count) * unit for count, unit in units)
