"""Measures how well the history tells plays of one song from plays of different songs.

python tools/measure_signatures.py          report, on the `test` songs
python tools/measure_signatures.py --dev    choose, on the `dev` songs
"""

import sys

import material
import numpy as np
from genrestream import Tagger
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.conversion import Converter
from genrestream.signatures import StoredSound, sound_different, sound_the_same
from genrestream.training.augmentation import compress, equalise
from study import each

REPLAYS = ("Equalised, compressed and cut short", "The same, and 2% faster")


def sound_of(audio):
    """Return the sound of the longest segment, which is what a correction is made on."""
    tagger = Tagger("light")
    segments = [event for event in tagger.feed(audio) + tagger.flush() if event.type == "segment"]
    longest = max(segments, key=lambda segment: segment.end - segment.start)
    return StoredSound(longest.bpm, longest.key, longest.genre, longest.signature)


def plays_of(song, rng):
    """Return the stored sound of a song as it is, as broadcast, and as broadcast 2% faster."""
    audio = song.read()
    start, cut = (int(rng.uniform(1, seconds) * SAMPLE_RATE_HZ) for seconds in (8, 20))
    on_air = compress(equalise(audio, rng), rng)[start:-cut]
    faster = Converter(SAMPLE_RATE_HZ * 102 // 100).convert(on_air)
    return [sound_of(version) for version in (audio, on_air, faster)]


def shares(rule, originals, replays):
    """Return how often a rule holds for two plays of one song, and for two different songs."""
    holds = np.array([[rule(first, second) for second in replays] for first in originals])
    return f"{np.diag(holds).mean():.1%}; {holds[~np.eye(len(holds), dtype=bool)].mean():.2%}"


if __name__ == "__main__":
    songs = material.full_songs("dev" if "--dev" in sys.argv else "test")
    originals, *versions = zip(*each(plays_of, songs), strict=True)
    unsigned = [sound._replace(signature=None) for sound in originals]
    material.table(
        (f"{len(songs)} songs: one; two", "Same", "Same, without a signature", "Different"),
        [
            (
                name,
                shares(sound_the_same, originals, replays),
                shares(sound_the_same, unsigned, replays),
                shares(sound_different, originals, replays),
            )
            for name, replays in zip(REPLAYS, versions, strict=True)
        ],
    )
