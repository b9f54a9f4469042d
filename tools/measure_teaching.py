"""Measures how far a few tracks, some stations and some corrections go.

python tools/measure_teaching.py          report, on the `test` clips
python tools/measure_teaching.py --dev    choose: nothing of `test` is scored or learned

Every base model is trained here, without the artists that are scored or that it is taught.
"""

import argparse
import asyncio
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import joblib
import material
import msgspec
import numpy as np
import scenes
from genrestream import Tagger
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.decoding import read_file
from genrestream.store.corrections import CorrectionExample
from genrestream.store.notebook import Notebook
from genrestream.training.corrections import read_corrections
from genrestream.training.evaluation import Answers
from genrestream.training.grouping import joined_groups
from genrestream.training.radio import fitting
from genrestream.training.radio.listener import Listener
from genrestream.training.radio.stations import parse_station
from genrestream.training.recipes import RECIPES, recipe_from_base
from genrestream.worker.clips import stored_window
from measure_clips import LEAST_CLIPS, TEN_STYLES, mean_recall
from study import Study

DRAWS = 5
FIVE_STYLES = ("ambient", "drum and bass", "hard dance", "house", "trance")
ON_FORMAT, OFF_FORMAT, REPEATED = 12, 3, 2  # songs of each station
HARD_GENRES = ("country", "latin", "pop", "reggae", "rnb", "rock")  # the model's weakest
CORRECTIONS = 50


class Pools:
    """`known` may be learned from, and `unheard` is scored."""

    def __init__(self, study):
        self.recipe, self.talk = study.recipe, study.other_talk
        self.known, self.clips = study.data, study.known
        self.unheard, self.unheard_clips = material.dataset(study.recipe, study.music)
        self.genres, self.styles = np.array([(c.label, c.style) for c in self.clips]).T
        self.groups = joined_groups(self.known.artists, self.known.recordings)

    def base_without(self, tracks):
        apart = ~np.isin(self.groups, self.groups[tracks])
        return self.recipe.train(self.known.subset(apart).without_empty_genres())

    def by_style(self, tracks):
        """With their styles as their genres."""
        data = self.known.subset(tracks)
        names, labels = np.unique(data.styles, return_inverse=True)
        return replace(data, genres=tuple(names), labels=labels, styles=data.styles * 0)

    def style_recall(self, model):
        tried = self.unheard.subset(np.isin(self.unheard.styles, model.genres))
        return mean_recall(tried.styles, Answers.genres_of(model, tried))


def drawn(rng, tracks, count):
    chosen = np.zeros(len(tracks), bool)
    chosen[rng.permutation(np.flatnonzero(tracks))[:count]] = True
    return chosen


def draws(function):
    """Of each generator, on every core."""
    jobs = (joblib.delayed(function)(np.random.default_rng(n)) for n in range(DRAWS))
    return np.array(joblib.Parallel(-1)(jobs))


def styles(pools):
    borrowing = recipe_from_base(pools.base_without(pools.genres == "electronic"), extends=False)
    for count in (5, 10):
        recalls = []
        for rng in map(np.random.default_rng, range(DRAWS)):
            chosen = np.any([drawn(rng, pools.styles == s, count) for s in TEN_STYLES], axis=0)
            data = pools.by_style(chosen)
            recalls.append([pools.style_recall(r.train(data)) for r in (borrowing, pools.recipe)])
        yield f"{count} tracks each: borrowing; from scratch", percents(recalls)


def added_genre(pools):
    meant, results = np.array([clip.label for clip in pools.unheard_clips]), []

    def recall_of_others(said, genre):
        return mean_recall(meant[meant != genre], said[meant != genre], LEAST_CLIPS)

    for genre in (g for g in pools.known.genres if np.sum(meant == g) >= LEAST_CLIPS):
        base, own = pools.base_without(pools.genres == genre), []
        before = recall_of_others(Answers.genres_of(base, pools.unheard), genre)
        for rng in map(np.random.default_rng, range(DRAWS)):
            data = pools.known.subset(drawn(rng, pools.genres == genre, 15)).without_empty_genres()
            said = Answers.genres_of(
                recipe_from_base(base, extends=True).train(data), pools.unheard
            )
            own.append(
                (np.mean(said[meant == genre] == genre), before - recall_of_others(said, genre))
            )
        results += own
        yield f"{genre}: its recall; the loss on the others", percents(own)
    yield "all", percents(results)


def radio(pools):
    base = pools.base_without(pools.genres == "electronic")
    recipe = recipe_from_base(base, extends=False)

    def draw(rng):
        right = {s: rng.permutation(np.flatnonzero(pools.styles == s)) for s in FIVE_STYLES}
        right = {style: tracks[: 2 * ON_FORMAT] for style, tracks in right.items()}
        clean = np.isin(np.arange(len(pools.clips)), np.concatenate([*right.values()]))
        with tempfile.TemporaryDirectory() as folder:
            stations = [
                parse_station(
                    f"{style}={station(rng, style, own, ~clean, Path(folder, style + n))}"
                )
                for style, tracks in right.items()
                for n, own in zip("12", np.array_split(tracks, 2), strict=True)
            ]
            listener = Listener(stations, base, Notebook(Path(folder, "model")))
            asyncio.run(listener.run(math.inf, lambda: None))
            crop = fitting.collect_tracks(listener.entries(), listener.stations, base)
        model, scores = fitting.fit(recipe, crop)
        counts = np.sum([[s.tracks, s.off_format, s.held_out, s.right] for s in scores.values()], 0)
        recalls = map(pools.style_recall, (model, recipe.train(pools.by_style(clean))))
        repeats = sum(station.repeats for station in stations)
        return *recalls, counts[3] / counts[2], counts[0], counts[1], repeats

    def station(rng, style, own, others, path):
        """A third of what is off its format is other dance music."""
        dance = others & (pools.styles != "") & (pools.styles != style)
        off = drawn(rng, dance, 1) | drawn(rng, pools.genres != "electronic", OFF_FORMAT - 1)
        songs = rng.permutation([*pools.clips[own], *pools.clips[off]])
        jingle = rng.choice(pools.clips[others]).read()[: 7 * SAMPLE_RATE_HZ]
        audio = scenes.format_radio([*songs, *songs[:REPEATED]], pools.talk, jingle, rng)
        return scenes.record(audio, scenes.broadcast_chain(rng), path)

    results = draws(draw)
    yield "from the stations; from the clean tracks", percents(results[:, :2])
    yield "what `learn` itself reports for held-out stations", percents(results[:, 2:3])
    played = f"of {10 * (ON_FORMAT + OFF_FORMAT)}; {10 * OFF_FORMAT}; {10 * REPEATED}"
    yield f"tracks; off format; repeats ({played})", results[:, 3:].mean(axis=0)


def corrections(pools):
    def draw(rng):
        """A station of three genres, with its own sound. The base has half of their artists."""
        genres, chain = rng.choice(HARD_GENRES, 3, replace=False), scenes.broadcast_chain(rng)
        halves = rng.integers(2, size=len(pools.groups))[pools.groups]
        aired = np.isin(pools.genres, genres) & (halves == 0)
        base = pools.base_without(aired)

        def heard(clip):
            with tempfile.TemporaryDirectory() as folder:
                file = scenes.record(scenes.levelled(clip.read()), chain, Path(folder, "clip"))
                (tagger := Tagger(base)).feed(read_file(file))
            window = stored_window(tagger.texture, tagger.texture.heard)
            return CorrectionExample(
                0, clip.label, None, f"{clip.artist} - ", msgspec.msgpack.encode(window)
            )

        def dataset(examples):
            numbered = [example._replace(number=n) for n, example in enumerate(examples)]
            return read_corrections(numbered, recipe, alone=True).data

        def wrong(model, data):
            return Answers.genres_of(model, data) != np.array(data.genres)[data.labels]

        recipe = recipe_from_base(base, extends=True)
        played = [clip for clip in rng.permutation(pools.clips[aired]) if not clip.is_full]
        log = dataset(map(heard, played[:200]))
        others = dataset(heard(clip) for clip in pools.unheard_clips if clip.label in genres)
        mistakes = wrong(base, log)
        changed = mistakes & (np.cumsum(mistakes) <= CORRECTIONS)
        reviewed = np.arange(len(mistakes)) < CORRECTIONS
        taught = [
            recipe.train(log.subset(own).without_empty_genres()) for own in (changed, reviewed)
        ]
        elsewhere = pools.unheard.subset(~np.isin([c.label for c in pools.unheard_clips], genres))
        errors = [wrong(m, data).mean() for data in (others, elsewhere) for m in (base, *taught)]
        return *errors, changed.sum()

    results = draws(draw)
    ways = f"before; after {CORRECTIONS} changes; after {CORRECTIONS} changes and confirmations"
    yield f"errors on the station's other artists: {ways}", percents(results[:, :3])
    yield "errors on clean clips of the other genres: the same", percents(results[:, 3:6])
    yield "changes that there were to make", results[:, 6]


def percents(rows):
    return "; ".join(f"{share:.1%}" for share in np.mean(rows, axis=0))


if __name__ == "__main__":
    measures = {f.__name__: f for f in (styles, added_genre, radio, corrections)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", nargs="?", default="neural")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--only", nargs="+", default=measures, choices=measures)
    options = parser.parse_args()
    shared = Pools(Study(RECIPES[options.recipe], dev=options.dev))
    for name in options.only:
        material.table((name, options.recipe), list(measures[name](shared)))
