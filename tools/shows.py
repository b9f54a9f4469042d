"""Assembles radio and DJ mixes from whole songs, each with its true running order."""

import sys
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import folds
import joblib
import material
import numpy as np
from gate import over_a_bed, synthetic_noise
from genrestream import classify
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.decoding import read_file
from genrestream.common.files import cache_folder
from genrestream.descriptors.tempo import USUAL_BPM
from genrestream.training.augmentation import add_noise

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.mixes import beat_matched_mix

SONGS_IN_A_SHOW, TRACKS_IN_A_MIX = 12, 6
PITCH_RANGE = 1.08  # from a mix's slowest track to its fastest
MIXED_GENRES = ("pop", "hiphop", "latin", "afrobeats", "disco", "rnb")  # besides electronic
LEVEL_SAMPLES = SAMPLE_RATE_HZ // 10
# What comes between two songs, and how often.
BREAKS = {"nothing": 0.5, "jingle": 0.17, "link": 0.21, "adverts": 0.08, "news": 0.04}
ENDINGS = {"cut": 0.3, "segue": 0.4, "crossfade": 0.2, "early fade": 0.1}
memory = joblib.Memory(cache_folder() / "shows", verbose=0)


class Item(NamedTuple):
    """One line of a running order. It overlaps its neighbours during a crossfade."""

    kind: str  # song, link, news, jingle, advert or noise
    start: float  # seconds
    end: float
    genre: str | None = None


class Library:
    """The songs, clips, talk, noises and spots of the artists and speakers in one fold."""

    def __init__(self, fold):
        clips = folds.held_out(fold)
        music = [clip for clip in clips if clip.is_music and clip.label not in material.LEFT_OUT]
        self.songs = [clip for clip in music if clip.is_whole_song]
        self.clips = [clip for clip in music if not clip.is_full]
        self.talk = [clip for clip in clips if clip.label == "speech"]
        self.noises = [clip for clip in clips if clip.label == "noise"]
        self.spots = {"advert": [], "jingle": []}
        for row in material.rows("full.csv"):
            dev_fold = zlib.crc32(row["path"].encode()) % len(folds.FOLDS)
            if row["kind"] in self.spots and fold == (
                dev_fold if row["split"] == "dev" else "test"
            ):
                self.spots[row["kind"]].append(
                    material.folder("GENRESTREAM_RECORDINGS") / row["path"]
                )


@cache
def library_of(fold):
    return Library(fold)


class Playout:
    """A builder of a show, which places items one after another as a station's playout does."""

    def __init__(self, library, rng):
        self._library, self._rng = library, rng
        self._parts, self.items = [], []
        self._next = 0  # the sample at which the next item starts
        self._fade_in = 0  # samples
        self._talk_over = 0  # samples of the next song that lie under a link

    def audio(self):
        audio = np.zeros(max(start + len(part) for start, part in self._parts), np.float32)
        for start, part in self._parts:
            audio[start : start + len(part)] += part
        return audio

    def play(self, kind, samples, genre=None, *, overlap=0):
        """Append an item. The next item will start `overlap` samples before this item's end."""
        samples = samples * np.float32(0.1 / samples.std() * 10 ** (self._rng.normal(0, 1.5) / 20))
        if fade := min(self._fade_in, len(samples) // 3):
            samples[:fade] *= np.sin(np.linspace(0, np.pi / 2, fade, dtype=np.float32))
        if self._talk_over:
            ducked = 10 ** (-self._rng.uniform(8, 15) / 20)
            edges = [self._talk_over, self._talk_over + SAMPLE_RATE_HZ // 2]
            samples *= np.interp(np.arange(len(samples)), edges, [ducked, 1]).astype(np.float32)
        start, end = self._next, self._next + len(samples)
        self._parts.append((start, samples))
        self.items.append(Item(kind, start / SAMPLE_RATE_HZ, end / SAMPLE_RATE_HZ, genre))
        self._next, self._fade_in, self._talk_over = end - overlap, 0, 0

    def song(self, samples, genre, ending):
        """Append a song, which ends in one of the ways in ENDINGS."""
        rng = self._rng
        if ending == "cut":
            self.play("song", audible(samples), genre, overlap=-self._random_length(0, 1))
        elif ending == "segue":  # the next item starts at full level, over the song's own fade
            song, loud = audible(samples), audible(samples, rng.uniform(8, 20))
            overlap = min(len(song) - len(loud), self._random_length(2, 8))
            self.play("song", faded(song[: len(loud) + overlap], overlap), genre, overlap=overlap)
        else:
            song, overlap = audible(samples, 10), self._random_length(3, 10)
            if ending == "early fade":
                song, overlap = song[: int(len(song) * rng.uniform(0.7, 0.95))], overlap // 2
            self.play("song", faded(song, overlap), genre, overlap=overlap)
            self._fade_in = overlap if ending == "crossfade" else 0

    def link(self, *, before_a_song=True):
        """Append a presenter's talk, perhaps over music or over the next song's intro."""
        talk, rng = self._talk(self._random_length(5, 35)), self._rng
        if rng.random() < 0.4:
            talk = over_a_bed(talk, self._random_clip(self._library.clips), rng.uniform(10, 18))
        over_intro = self._random_length(3, 14) if before_a_song and rng.random() < 0.5 else 0
        talk_over = min(over_intro, len(talk) // 2)
        self._fade_in = 0
        self.play("link", talk, overlap=talk_over)
        self._talk_over = talk_over

    def news(self):
        self.play("news", self._talk(self._random_length(60, 150)))

    def spot(self, kind):
        """Append a jingle or an advert. Real ones are few, so half are made from clips."""
        rng, real = self._rng, self._library.spots[kind]
        if real and rng.random() < 0.5:
            spot = audible(read_file(real[rng.integers(len(real))]))
        elif kind == "advert":
            bed = self._random_clip(self._library.clips)
            spot = over_a_bed(self._talk(self._random_length(15, 40)), bed, rng.uniform(4, 14))
        else:
            spot = faded(
                self._random_clip(self._library.clips)[: self._random_length(4, 12)], SAMPLE_RATE_HZ
            )
            if rng.random() < 0.5:
                spot = over_a_bed(self._talk(len(spot)), spot, rng.uniform(-6, 2))
        self._fade_in = 0
        self.play(kind, spot, overlap=self._random_length(0, 1) if kind == "jingle" else 0)

    def noise(self, most_s):
        size, rng = self._random_length(5, most_s), self._rng
        if rng.random() < 0.6:
            return self.play("noise", synthetic_noise(rng, size))
        noise = self._one_after_another(self._library.noises, size)
        return self.play("noise", add_noise(noise, rng, below_db=rng.uniform(10, 40)))

    def _talk(self, size):
        return self._one_after_another(self._library.talk, size)

    def _one_after_another(self, clips, size):
        audio = np.zeros(0, np.float32)
        while len(audio) < size:
            turn = audible(self._random_clip(clips))
            audio = np.concatenate([audio, turn / turn.std()])
        return audio[:size]

    def _random_clip(self, clips):
        return clips[self._rng.integers(len(clips))].read()

    def _random_length(self, least_s, most_s):
        """Return a random number of samples, between two lengths in seconds."""
        return int(self._rng.uniform(least_s, most_s) * SAMPLE_RATE_HZ)


def audible(samples, below_db=35):
    """Trim the silence at the start, and the end that is `below_db` under the usual level."""
    levels = (
        samples[: len(samples) // LEVEL_SAMPLES * LEVEL_SAMPLES].reshape(-1, LEVEL_SAMPLES).std(1)
    )
    first = np.argmax(levels > samples.std() / 100)
    last = np.flatnonzero(levels > samples.std() * 10 ** (-below_db / 20))[-1]
    return samples[first * LEVEL_SAMPLES : (last + 1) * LEVEL_SAMPLES]


def faded(samples, size):
    """Return the audio with its last `size` samples faded out."""
    gains = np.ones(len(samples), np.float32)
    gains[len(samples) - size :] = np.cos(np.linspace(0, np.pi / 2, size))
    return samples * gains


def choice(chances, rng):
    """Draw one key from a dict of probabilities."""
    return rng.choice([*chances], p=[*chances.values()])


def song_audio(song):
    return _decoded(song.path) / np.float32(32_767)


@memory.cache
def _decoded(path):
    return (read_file(path).clip(-1, 1) * 32_767).astype(np.int16)


def playlists(library, rng):
    """Divide all songs among shows. Half of the songs play next to songs of the same genre."""
    songs = [library.songs[index] for index in rng.permutation(len(library.songs))]
    songs[: len(songs) // 2] = sorted(songs[: len(songs) // 2], key=lambda song: song.label)
    return [[*part] for part in np.array_split(songs, round(len(songs) / SONGS_IN_A_SHOW))]


def radio(songs, library, rng):
    """Return the audio and the running order of a show that plays these songs."""
    playout = Playout(library, rng)
    for song in songs:
        between = choice(BREAKS, rng) if playout.items else "nothing"
        if between == "link":
            playout.link()
        elif between == "news":
            playout.spot("jingle")
            playout.news()
        elif between == "adverts":
            if rng.random() < 0.5:
                playout.link(before_a_song=False)
            for _ in range(rng.integers(2, 5)):
                playout.spot("advert")
        if between in ("jingle", "adverts"):
            playout.spot("jingle")
        playout.song(song_audio(song), song.label, choice(ENDINGS, rng))
    return playout.audio(), playout.items


def skipping(songs, library, rng):
    """Return the audio and running order of someone skipping through songs, clips and loops."""
    playout = Playout(library, rng)
    for song in songs:
        playout.play("song", _excerpt(song, 130, rng), song.label)
        if rng.random() < 0.2:
            playout.link()
        for clip in rng.choice(library.clips, rng.integers(1, 5)):
            samples = audible(clip.read())
            if len(samples) < 20 * SAMPLE_RATE_HZ or rng.random() < 0.3:
                samples = np.resize(samples, int(15 * 6 ** rng.random() * SAMPLE_RATE_HZ))
            playout.song(samples, clip.label, "cut" if rng.random() < 0.85 else "crossfade")
    return playout.audio(), playout.items


def noisy(songs, library, rng):
    """Return the audio and running order of a faulty line: noise, with some music and talk."""
    playout = Playout(library, rng)
    for song in songs:
        playout.noise(rng.choice([20, 60, 120]))
        if rng.random() < 0.3:
            playout.link(before_a_song=False)
        else:
            playout.play("song", _excerpt(song, 60, rng), song.label)
    return playout.audio(), playout.items


def _excerpt(song, most_s, rng):
    samples, size = audible(song_audio(song)), int(rng.uniform(20, most_s) * SAMPLE_RATE_HZ)
    start = rng.integers(max(len(samples) - size, 1)) if rng.random() < 0.7 else 0
    return samples[start : start + size]


def song_crates(library, rng):
    """Yield the list of whole songs for each DJ mix."""
    for genres in (("electronic",), MIXED_GENRES):
        yield from _crates([song for song in library.songs if song.label in genres], rng)


def loop_crates(library, rng):
    """Yield the list of clips for each mix of one dance style. Few whole songs are club music."""
    for style in USUAL_BPM:
        yield from _crates([clip for clip in library.clips if clip.style == style], rng)


def _crates(tracks, rng):
    """Divide tracks into lists of about the same tempo, one list for each mix."""
    waiting = sorted((t for t in tracks if _dj_tempo(t.path)), key=lambda t: _dj_tempo(t.path))
    while waiting:
        fastest = _dj_tempo(waiting[0].path) * PITCH_RANGE
        count = sum(_dj_tempo(track.path) <= fastest for track in waiting[:TRACKS_IN_A_MIX])
        crate, waiting = waiting[:count], waiting[count:]
        if count > 1:
            yield [crate[index] for index in rng.permutation(count)]


@memory.cache
def _dj_tempo(path):
    return classify(path, "light", bpm_range=(85, 170)).bpm


def mix(songs, _, rng):
    """Return the audio and the running order of a beat-matched mix."""
    tracks = [(audible(song_audio(song), 6), _dj_tempo(song.path)) for song in songs]
    audio, fades = beat_matched_mix(tracks, rng)
    starts = [0, *(start for start, _ in fades)]
    ends = [*(end for _, end in fades), len(audio) / SAMPLE_RATE_HZ]
    spans = zip(starts, ends, songs, strict=True)
    return audio, [Item("song", start, end, song.label) for start, end, song in spans]


# For each form of show: how songs are dealt into shows, and how one show is assembled.
FORMS = {
    "radio": (playlists, radio),
    "mix": (song_crates, mix),
    "loops": (loop_crates, mix),
    "skipping": (playlists, skipping),
    "noisy": (playlists, noisy),
}


class Plan(NamedTuple):
    """The values that identify one show, and from which its random choices are seeded."""

    form: str
    fold: int | str
    turn: int  # each turn plays every song of the fold once
    number: int

    @property
    def name(self):
        return "-".join(map(str, self))

    def rng(self, purpose):
        return np.random.default_rng(zlib.crc32(f"{purpose} {self.name}".encode()))

    def assemble(self):
        """Return the show's audio and its running order."""
        songs = _song_lists(*self[:3])[self.number]
        return FORMS[self.form][1](songs, library_of(self.fold), self.rng("audio"))


def plans(form, fold, turns):
    """Return the plan of every show of one form, for a fold and the given turns."""
    return [
        Plan(form, fold, turn, number)
        for turn in turns
        for number in range(len(_song_lists(form, fold, turn)))
    ]


@cache
def _song_lists(form, fold, turn):
    return [*FORMS[form][0](library_of(fold), Plan(form, fold, turn, 0).rng("songs"))]
