"""A track's descriptors for training: a few excerpts, under several conditions, cached.

Knows a track by its audio, whatever its name, its place or its tags.

One value of each descriptor for a whole file.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import numpy as np

from .. import defaults
from ..audio import SAMPLE_RATE_HZ, Doubles, Floats, Integers
from ..audio.decoding import decode_file
from ..audio.files import open_file, tagged_artist
from ..common.files import cache_folder, replacing
from ..descriptors import LEAST_STEPS, TEXTURE_STEPS, Extractor, Families, Family
from ..errors import GenrestreamError
from .augmentation import EMPHASIS, Condition

SAMPLED_BYTES = 65_536
DIGEST_BYTES = 32


def audio_digest(path: Path) -> str:
    """Reading a whole library on each run would be slow, so it is remembered for each file."""
    note = cache_file(_look(path), "audio")
    with suppress(OSError):
        if len(digest := note.read_bytes()) == DIGEST_BYTES:
            return digest.hex()
    digest = _digest_of_packets(path)
    with suppress(GenrestreamError), replacing(note, make_folder=True, durable=False) as file:
        file.write(digest)
    return digest.hex()


def cache_file(key: str, ending: str) -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    return cache_folder() / name[:2] / f"{name}-{ending}"


def _look(path: Path) -> str:
    """It changes when the file does."""
    status, samples = path.stat(), hashlib.sha256()
    with path.open("rb") as file:
        for quarter in range(4):
            file.seek(quarter * status.st_size // 4)
            samples.update(file.read(SAMPLED_BYTES))
    return f"{status.st_size} {status.st_mtime_ns} {samples.hexdigest()}"


def _digest_of_packets(path: Path) -> bytes:
    with open_file(path) as container:
        stream = container.streams.audio[0]
        digest = hashlib.sha256(str(stream.codec_context and stream.rate).encode())
        with suppress(av.FFmpegError):  # decoding explains any damage
            for packet in container.demux(stream):
                digest.update(bytes(packet))
    return digest.digest()


VERSION = 4  # raise it whenever decoding, excerpts, conditions or windows change: it keys the cache
EXCERPT_SAMPLES = 30 * SAMPLE_RATE_HZ
MOST_EXCERPTS = 4
# Listening starts from nothing and starts again at each track, so short windows are learned too.
# After this many steps of an excerpt: windows of these lengths.
WINDOWS = {10: (10,), 24: (6, 24), 38: (10,), 52: (10, 24)}
BRIEF_SAMPLES = 2_000
# A copy is short, since how a sound travels shows in any few seconds of it.
COPY_SAMPLES, COPY_STEPS = 14 * SAMPLE_RATE_HZ, 24
# A cached table has a row for each window. Before its descriptors stand: how much of the file is
# there, its take (0 as recorded, then each condition), its excerpt, its last step and its length.
FACTS = 5


@dataclass(frozen=True)
class Description:
    digest: str  # of the audio, so that names, tags and order change nothing
    tagged_artist: str
    steps: Integers  # of each window
    whole: np.ndarray  # whether it is all of an excerpt, as recorded
    emphasis: Doubles  # of its condition
    twins: Integers  # of a copy's window: the same one as recorded. Otherwise -1
    values: dict[str, Floats]  # by family, shaped (windows, descriptors)
    share_present: float = 1.0  # of what the file says that it holds


def describe_track(path: Path, families: Families, conditions: Sequence[Condition]) -> Description:
    """Raises GenrestreamError for a file that cannot be used."""
    artist = tagged_artist(path)
    digest = audio_digest(path)
    tables = tables_of(path, digest, families, conditions)
    facts = tables[families[0]][:, :FACTS]
    takes, places = facts[:, 1], list(map(tuple, facts[:, 2:].tolist()))
    recorded = {place: window for window, place in enumerate(places) if not takes[window]}
    twins = np.where(takes > 0, [recorded.get(place, -1) for place in places], -1)
    last_of_excerpts = {place[0]: window for place, window in recorded.items()}
    whole = np.isin(np.arange(len(facts)), list(last_of_excerpts.values()))
    values = {
        family.name: _for_every_window(table, facts, twins)
        if family.is_costly
        else table[:, FACTS:]
        for family, table in tables.items()
    }
    steps = facts[:, -1].astype(np.int64)
    emphasis = np.array([0, *(EMPHASIS.get(c, 1) for c in conditions)])[takes.astype(int)]
    return Description(digest, artist, steps, whole, emphasis, twins, values, float(facts[0, 0]))


def _for_every_window(table: Floats, facts: Floats, twins: Integers) -> Floats:
    """Spread a costly family's rows over all windows. A copy it has not heard takes its twin's."""
    rows = {tuple(row[1:FACTS]): row[FACTS:] for row in table}
    unheard = np.full(table.shape[1] - FACTS, np.nan, np.float32)
    values = np.array([rows.get(tuple(window[1:]), unheard) for window in facts])
    borrowing = np.isnan(values[:, 0]) & (twins >= 0)
    values[borrowing] = values[twins[borrowing]]
    return values


def tables_of(
    path: Path, digest: str, families: Families, conditions: Sequence[Condition]
) -> dict[type[Family], Floats]:
    """From the cache, or else into it."""
    files = {family: table_file(digest, family, conditions) for family in families}
    tables = {}
    for family, file in files.items():
        with suppress(OSError, ValueError, EOFError):
            tables[family] = np.load(file)
    if missing := tuple(family for family in families if family not in tables):
        tables |= _measure(path, missing, conditions, int(digest, 16))
        for family in missing:
            with (
                suppress(GenrestreamError),  # without a cache, training is only slower
                replacing(files[family], make_folder=True, durable=False) as cache,
            ):
                np.save(cache, tables[family])
    return tables


def table_file(digest: str, family: type[Family], conditions: Sequence[Condition]) -> Path:
    key = f"{digest} {VERSION} {[condition.__name__ for condition in conditions]}"
    return cache_file(key, f"{family.name}-{family.version}.npy")


def excerpts(blocks: Iterable[Floats]) -> list[Floats]:
    """Return up to four stretches of 30 s, one from the middle of each quarter of a track."""
    kept: list[Floats] = []
    stride = 1
    for index, stretch in enumerate(_stretches(_from_first_sound(blocks))):
        long_enough = not kept or len(stretch) >= EXCERPT_SAMPLES // 2
        if index % stride == 0 and long_enough and stretch.var() > 10 ** (defaults.SILENCE_DB / 10):
            kept.append(stretch)
        if len(kept) > 8 * MOST_EXCERPTS:
            kept, stride = kept[::2], 2 * stride
    if len(kept) <= MOST_EXCERPTS:
        return kept
    return [kept[(2 * i + 1) * len(kept) // (2 * MOST_EXCERPTS)] for i in range(MOST_EXCERPTS)]


def _from_first_sound(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Without any lead-in of silence, so that copies with and without one are alike."""
    blocks = iter(blocks)
    for block in blocks:
        if len(sounding := np.flatnonzero(np.abs(block) > 10 ** (defaults.SILENCE_DB / 20))):
            yield block[sounding[0] :] if sounding[0] > BRIEF_SAMPLES else block
            break
    yield from blocks


def _stretches(blocks: Iterable[Floats]) -> Iterator[Floats]:
    waiting: list[Floats] = []
    size = 0
    for block in blocks:
        waiting.append(block)
        size += len(block)
        while size >= EXCERPT_SAMPLES:
            joined = np.concatenate(waiting)
            yield joined[:EXCERPT_SAMPLES]
            waiting, size = [joined[EXCERPT_SAMPLES:]], size - EXCERPT_SAMPLES
    if size:
        yield np.concatenate(waiting)


def _measure(
    path: Path, families: Families, conditions: Sequence[Condition], seed: int
) -> dict[type[Family], Floats]:
    """Return each family's table. A costly family hears only one of a track's copies."""
    shares: list[float] = []
    recorded = excerpts(decode_file(path, shares.append))
    rows: dict[type[Family], list[Doubles]] = {family: [] for family in families}

    def add(take: int, number: int, samples: Floats, hearing: Families, most_steps: int) -> None:
        edges = np.cumsum([2, *(len(family.names) for family in hearing[:-1])])
        for window in _windows(samples, hearing, most_steps):
            place, *parts = np.split(window, edges)
            for family, values in zip(hearing, parts, strict=True):
                rows[family].append(np.r_[shares[0], take, number, place, values])

    for number, excerpt in enumerate(recorded):
        add(0, number, excerpt, families, TEXTURE_STEPS)
    if not rows[families[0]]:
        raise GenrestreamError(f"{path} is silent or too short: a track needs 3 s of sound")
    for take, condition in enumerate(conditions, 1):
        is_chosen = take == 1 + seed % len(conditions)
        if hearing := tuple(family for family in families if is_chosen or not family.is_costly):
            number = take % len(recorded)
            copy = condition(recorded[number][:COPY_SAMPLES], np.random.default_rng([seed, take]))
            add(take, number, copy, hearing, COPY_STEPS)
    return {family: np.array(own, np.float32) for family, own in rows.items()}


def _windows(samples: Floats, families: Families, most_steps: int) -> Iterator[Floats]:
    """Each one's last step, its length and its descriptors. The last holds all that was heard."""
    extractor, count = Extractor(families), 0
    for count in islice(extractor.sounding_steps([samples]), most_steps):
        for steps in WINDOWS.get(count, ()):
            yield np.r_[count, steps, extractor.texture.describe(steps)]
    if count >= LEAST_STEPS and count not in WINDOWS.get(count, ()):
        yield np.r_[count, count, extractor.texture.describe()]


def describe_file(path: Path, blocks: Iterable[Floats], families: Families) -> dict[str, float]:
    """The mean over its 30 s windows of sound, after its sampling rate and length."""
    with open_file(path) as container:
        rate = container.streams.audio[0].rate
    extractor = Extractor(families)
    texture = extractor.texture
    totals, steps = np.zeros((2, len(texture.names)))

    def close_window() -> None:
        values = texture.describe()
        is_heard = ~np.isnan(values)  # a short last window may hold no patch of a costly encoder
        totals[is_heard] += texture.steps * values[is_heard]
        steps[is_heard] += texture.steps
        texture.resize(0)

    for _ in extractor.sounding_steps(blocks, to_the_end=True):
        if texture.steps == TEXTURE_STEPS:
            close_window()
    if texture.steps >= LEAST_STEPS:
        close_window()
    if not steps.all():
        seconds = 5 if any(family.is_costly for family in families) else 2.5
        raise GenrestreamError(
            f"{path} is silent or too short: describing takes {seconds} s of sound"
        )
    values = {
        name: float(f"{v:.6g}") for name, v in zip(texture.names, totals / steps, strict=True)
    }
    length = round(extractor.step.received / SAMPLE_RATE_HZ, 3)
    return {"sampling_rate": rate, "length": length, **values}
