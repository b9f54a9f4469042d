"""Computes the descriptors of audio files, and caches those that training uses.

For training, a track is cut into a few *excerpts* of 30 s, and each excerpt into windows. Short
*copies* are made with several augmentations (*conditions*), such as a room or a codec. The cache is
keyed by a hash of the audio, so moving, renaming or retagging a file costs no new analysis.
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
from ..common.files import atomic_write, cache_folder
from ..descriptors import LEAST_STEPS, TEXTURE_STEPS, Extractor, Families, Family
from ..errors import GenrestreamError
from .augmentation import EMPHASIS, Condition

SAMPLED_BYTES = 65_536
DIGEST_BYTES = 32

VERSION = 4  # part of the cache key: raise it if decoding, excerpts, conditions or windows change
EXCERPT_SAMPLES = 30 * SAMPLE_RATE_HZ
MOST_EXCERPTS = 4
# Live analysis starts each track with an empty window, so training includes short windows too. Each
# key is a step of an excerpt, and its value gives the lengths of the windows that end there.
WINDOWS = {10: (10,), 24: (6, 24), 38: (10,), 52: (10, 24)}
KEPT_SILENCE_SAMPLES = 2_000  # a silent lead-in up to this long is not cut
# Copies are short, because a few seconds are enough to show the effect of a room or a codec.
COPY_SAMPLES, COPY_STEPS = 14 * SAMPLE_RATE_HZ, 24
# A cached table has a row per window, with five facts before the descriptors: the share of the file
# that is present, the take (0 for the original, then each condition), the excerpt, the window's
# last step, and its length.
FACT_COLUMNS = 5


def audio_digest(path: Path) -> str:
    """Return a hash of a file's audio in hex, which does not depend on the file's name or tags.

    The hash is cached, because reading a whole library on every run would be slow.
    """
    note = _cache_file(_change_key(path), "audio")
    with suppress(OSError):
        if len(digest := note.read_bytes()) == DIGEST_BYTES:
            return digest.hex()
    digest = _digest_of_packets(path)
    with suppress(GenrestreamError), atomic_write(note, make_folder=True, durable=False) as file:
        file.write(digest)
    return digest.hex()


def _cache_file(key: str, ending: str) -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()[:32]
    return cache_folder() / name[:2] / f"{name}-{ending}"


def _change_key(path: Path) -> str:
    """Return a string that changes when the file does, without reading the whole file."""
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
        with suppress(av.FFmpegError):  # any damage is reported later, when the file is decoded
            for packet in container.demux(stream):
                digest.update(bytes(packet))
    return digest.digest()


@dataclass(frozen=True)
class TrackWindows:
    """The training windows of one track. Each array has one entry for each window.

    Attributes:
        digest: The hash of the track's audio.
        steps: The window's length, in half-second steps.
        whole: Whether the window is full-length (up to 30 s) and not augmented.
        emphasis: How strongly training learns to ignore the window's augmentation, or 0 if none.
        twins: For an augmented window, the index of the same window in the original. Otherwise -1.
        values: The descriptors by family name, each shaped (windows, descriptors).
        share_present: The share of the file's declared length that could be decoded.
    """

    digest: str
    tagged_artist: str
    steps: Integers
    whole: np.ndarray
    emphasis: Doubles
    twins: Integers
    values: dict[str, Floats]
    share_present: float = 1.0


def describe_track(path: Path, families: Families, conditions: Sequence[Condition]) -> TrackWindows:
    """Return the training windows of a file, original and with each augmentation in `conditions`.

    Raises GenrestreamError if the file cannot be read, is silent or is too short.
    """
    artist = tagged_artist(path)
    digest = audio_digest(path)
    tables = load_tables(path, digest, families, conditions)
    facts = tables[families[0]][:, :FACT_COLUMNS]
    takes, places = facts[:, 1], list(map(tuple, facts[:, 2:].tolist()))
    recorded = {place: window for window, place in enumerate(places) if not takes[window]}
    twins = np.where(takes > 0, [recorded.get(place, -1) for place in places], -1)
    last_of_excerpts = {place[0]: window for place, window in recorded.items()}
    whole = np.isin(np.arange(len(facts)), list(last_of_excerpts.values()))
    values = {
        family.name: _fill_costly_rows(table, facts, twins)
        if family.is_costly
        else table[:, FACT_COLUMNS:]
        for family, table in tables.items()
    }
    steps = facts[:, -1].astype(np.int64)
    emphasis = np.array([0, *(EMPHASIS.get(c, 1) for c in conditions)])[takes.astype(int)]
    return TrackWindows(digest, artist, steps, whole, emphasis, twins, values, float(facts[0, 0]))


def _fill_costly_rows(table: Floats, facts: Floats, twins: Integers) -> Floats:
    """Return the descriptors of a costly encoder (Whisper) for every window.

    An augmented window that the encoder skipped gets its original's values. Other missing windows
    get NaN.
    """
    rows = {tuple(row[1:FACT_COLUMNS]): row[FACT_COLUMNS:] for row in table}
    unheard = np.full(table.shape[1] - FACT_COLUMNS, np.nan, np.float32)
    values = np.array([rows.get(tuple(window[1:]), unheard) for window in facts])
    borrowing = np.isnan(values[:, 0]) & (twins >= 0)
    values[borrowing] = values[twins[borrowing]]
    return values


def load_tables(
    path: Path, digest: str, families: Families, conditions: Sequence[Condition]
) -> dict[type[Family], Floats]:
    """Return each family's table of windows for a file, computing and caching any missing table."""
    files = {family: table_file(digest, family, conditions) for family in families}
    tables = {}
    for family, file in files.items():
        with suppress(OSError, ValueError, EOFError):
            tables[family] = np.load(file)
    if missing := tuple(family for family in families if family not in tables):
        tables |= _compute_tables(path, missing, conditions, int(digest, 16))
        for family in missing:
            with (
                suppress(GenrestreamError),  # without a cache, training is only slower
                atomic_write(files[family], make_folder=True, durable=False) as cache,
            ):
                np.save(cache, tables[family])
    return tables


def table_file(digest: str, family: type[Family], conditions: Sequence[Condition]) -> Path:
    """Return the cache path of one family's table, for the audio with this digest."""
    key = f"{digest} {VERSION} {[condition.__name__ for condition in conditions]}"
    return _cache_file(key, f"{family.name}-{family.version}.npy")


def pick_excerpts(blocks: Iterable[Floats]) -> list[Floats]:
    """Return up to four excerpts of 30 s, one from the middle of each quarter of a track."""
    kept: list[Floats] = []
    stride = 1
    for index, stretch in enumerate(_split_30_s(_from_first_sound(blocks))):
        long_enough = not kept or len(stretch) >= EXCERPT_SAMPLES // 2
        if index % stride == 0 and long_enough and stretch.var() > 10 ** (defaults.SILENCE_DB / 10):
            kept.append(stretch)
        if len(kept) > 8 * MOST_EXCERPTS:
            kept, stride = kept[::2], 2 * stride
    if len(kept) <= MOST_EXCERPTS:
        return kept
    return [kept[(2 * i + 1) * len(kept) // (2 * MOST_EXCERPTS)] for i in range(MOST_EXCERPTS)]


def _from_first_sound(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the audio without leading silence, so that a lead-in does not shift the excerpts."""
    blocks = iter(blocks)
    for block in blocks:
        if len(sounding := np.flatnonzero(np.abs(block) > 10 ** (defaults.SILENCE_DB / 20))):
            yield block[sounding[0] :] if sounding[0] > KEPT_SILENCE_SAMPLES else block
            break
    yield from blocks


def _split_30_s(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the audio in consecutive pieces of 30 s. The last piece may be shorter."""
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


def _compute_tables(
    path: Path, families: Families, conditions: Sequence[Condition], seed: int
) -> dict[type[Family], Floats]:
    """Analyse a file, and return each descriptor family's table, with a row for each window.

    A costly encoder (Whisper) runs on the original audio and on only one augmented copy.
    """
    shares: list[float] = []
    recorded = pick_excerpts(decode_file(path, shares.append))
    rows: dict[type[Family], list[Doubles]] = {family: [] for family in families}

    def add(take: int, number: int, samples: Floats, active: Families, most_steps: int) -> None:
        edges = np.cumsum([2, *(len(family.names) for family in active[:-1])])
        for window in _windows(samples, active, most_steps):
            place, *parts = np.split(window, edges)
            for family, values in zip(active, parts, strict=True):
                rows[family].append(np.r_[shares[0], take, number, place, values])

    for number, excerpt in enumerate(recorded):
        add(0, number, excerpt, families, TEXTURE_STEPS)
    if not rows[families[0]]:
        raise GenrestreamError(f"{path} is silent or too short: a track needs 3 s of sound")
    for take, condition in enumerate(conditions, 1):
        is_chosen = take == 1 + seed % len(conditions)
        if active := tuple(family for family in families if is_chosen or not family.is_costly):
            number = take % len(recorded)
            copy = condition(recorded[number][:COPY_SAMPLES], np.random.default_rng([seed, take]))
            add(take, number, copy, active, COPY_STEPS)
    return {family: np.array(table, np.float32) for family, table in rows.items()}


def _windows(samples: Floats, families: Families, most_steps: int) -> Iterator[Floats]:
    """Yield a row for each training window: its last step, its length and its descriptors.

    The final window covers all the steps that were analysed.
    """
    extractor, count = Extractor(families), 0
    for count in islice(extractor.sounding_steps([samples]), most_steps):
        for steps in WINDOWS.get(count, ()):
            yield np.r_[count, steps, extractor.texture.describe(steps)]
    if count >= LEAST_STEPS and count not in WINDOWS.get(count, ()):
        yield np.r_[count, count, extractor.texture.describe()]


def describe_file(path: Path, blocks: Iterable[Floats], families: Families) -> dict[str, float]:
    """Return a file's sampling rate, its length, and each descriptor's mean over 30 s windows.

    `blocks` is the file's decoded audio. Raises GenrestreamError if it is silent or too short.
    """
    with open_file(path) as container:
        rate = container.streams.audio[0].rate
    extractor = Extractor(families)
    texture = extractor.texture
    totals, steps = np.zeros((2, len(texture.names)))

    def close_window() -> None:
        values = texture.describe()
        is_heard = ~np.isnan(values)  # a short last window may lack a costly encoder's output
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
    means = zip(texture.names, totals / steps, strict=True)
    values = {name: float(f"{mean:.6g}") for name, mean in means}
    length = round(extractor.step.received / SAMPLE_RATE_HZ, 3)
    return {"sampling_rate": rate, "length": length, **values}
