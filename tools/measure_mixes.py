"""How well the tracks of a beat-matched mix are told apart, and how seldom one song is cut.

python tools/measure_mixes.py [MODEL]          on the `test` clips and songs
python tools/measure_mixes.py [MODEL] --dev    on the others
"""

import argparse
import sys
from pathlib import Path

import material
import numpy as np
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.manifold.model import Model
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from study import each, percent

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.mixes import beat_matched_mix

STYLES = ("house", "techno", "trance", "hard dance", "drum and bass", "breakbeat", "electro")
TRACKS = 6  # in a mix, at most
PITCH_RANGE = 1.08  # from a mix's slowest track to its fastest


def sets(dev):
    """Clips of one style and about one tempo, each with its BPM."""
    model = Model.load("light")
    for style in STYLES:
        clips = [c for c in material.music() if c.style == style and (c.split != "test") == dev]
        clips = [clip for clip in clips if not clip.is_full]
        heard = [
            (a, classify([a], Analysis(model, bpm_range=(95, 190))).bpm) for a in map(_read, clips)
        ]
        waiting = sorted((pair for pair in heard if pair[1]), key=lambda pair: pair[1])
        while waiting:
            count = sum(bpm <= waiting[0][1] * PITCH_RANGE for _, bpm in waiting[:TRACKS])
            own, waiting = waiting[:count], waiting[count:]
            if count > 1:
                yield own


def _read(clip):
    return clip.read()


def changes(audio, model):
    """Where each segment of music starts, but for the first."""
    tagger = Tagger(model)
    segments = [e for e in (*tagger.feed(audio), *tagger.flush()) if e.type == "segment"]
    return [s.start for s in segments if s.state == "music"][1:]


def measure(model, *, dev):
    def mix(tracks, rng):
        audio, fades = beat_matched_mix(tracks, rng)
        found = np.array(changes(audio, model))
        return [((start <= found) & (found <= end)).any() for start, end in fades], len(found)

    results = each(mix, [*sets(dev)])
    hits = [hit for own, _ in results for hit in own]
    others = (sum(count for _, count in results) - sum(hits)) / (len(hits) + len(results))
    cuts = each(lambda path, _: len(changes(read_file(path), model)), material.whole_songs(dev=dev))
    yield f"In {len(results)} mixes: changes found inside their crossfade", percent(hits)
    yield "Changes found elsewhere, for each track", f"{others:.2f}"
    yield (
        f"False changes in each of {len(cuts)} whole songs: mean; most",
        f"{np.mean(cuts):.2f}; {max(cuts)}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="default")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    material.table(("", options.model), list(measure(options.model, dev=options.dev)))
