"""Measures a recipe as the model cards state it.

python tools/measure_model.py [RECIPE]          report, on the `test` clips
python tools/measure_model.py [RECIPE] --dev    choose: the `test` clips are never read
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import forms
import gate
import joblib
import material
import numpy as np
import scenes
from genrestream import Tagger
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.decoding import read_file
from genrestream.tagging import classify
from genrestream.tagging.ear import Ear
from genrestream.tagging.recording import TooShortError
from genrestream.training.evaluation import calibration_error, cross_validate
from genrestream.training.grouping import assign_folds, group_tracks
from genrestream.training.recipes import RECIPES
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def each(function, items):
    """Map on every core; each item gets a random generator of its own."""
    call = joblib.delayed(function)
    return joblib.Parallel(-1)(call(x, np.random.default_rng(i)) for i, x in enumerate(items))


def percent(flags):
    return f"{100 * np.mean(flags):.1f}% of {len(flags)}"


class Study:
    def __init__(self, recipe, *, dev):
        self.recipe, self.dev = recipe, dev
        self.split = "valid" if dev else "test"
        usable = [c for c in material.clips() if not dev or c.split in ("train", "valid")]
        self.held_out = [clip for clip in usable if clip.split == self.split]
        self.music = [clip for clip in self.held_out if clip.is_music]
        self.talk = [clip for clip in self.held_out if clip.label == "speech"]
        self.data, self.clips = material.dataset(recipe, [c for c in usable if c.is_music])
        self.in_gtzan = np.array([clip.collection == "gtzan" for clip in self.clips])
        known = self.apart_from(self.music)
        others = [clip for clip in usable if not clip.is_music and clip.split != self.split]
        self.gate = gate.train([*self.clips[known], *others])
        self.model = recipe.train(self.data.subset(known))

    def apart_from(self, clips):
        """The tracks that share neither an artist nor a recording with those clips."""
        groups, _ = group_tracks(self.data.labels, self.data.artists, self.data.recordings)
        return ~np.isin(groups, groups[[clip in clips for clip in self.clips]])

    def gtzan_data(self, tracks):
        some = list(self.clips[tracks & self.in_gtzan])
        return material.dataset(self.recipe, some)[0]

    def folds(self):
        ten = cross_validate(self.recipe, self.gtzan_data(self.in_gtzan))
        low, high = (f"{100 * bound:.0f}" for bound in ten.interval)
        yield (
            "GTZAN, artist-grouped 5-fold",
            f"{ten.accuracy:.1%} of {ten.tracks} ({low} to {high})",
        )
        eleven = cross_validate(self.recipe, self.data)
        yield "All eleven genres, the same way", f"{eleven.accuracy:.1%} of {eleven.tracks}"
        yield (
            "Its recall by genre",
            ", ".join(f"{name} {result.recall:.0%}" for name, result in eleven.genres.items()),
        )
        yield "Its expected calibration error", f"{eleven.calibration_error:.3f}"
        yield (
            "Its answers that are `sure`; right among those",
            (f"{eleven.sure_share:.0%}; {eleven.accuracy_when_sure:.1%}"),
        )

    def published_split(self):
        model = self.recipe.train(
            self.gtzan_data(np.array([c.split == "train" for c in self.clips]))
        )
        clips, shared_gate = material.gtzan(self.split), self.gate

        def hear(clip, rng):
            samples = clip.read()
            five_seconds = samples[12 * SAMPLE_RATE_HZ : 17 * SAMPLE_RATE_HZ]
            forms = (samples, scenes.through_a_room(samples, rng), five_seconds)
            return [answer(form, model, shared_gate) for form in forms]

        names = (f"Trained on `train`, scored on `{self.split}`", "The same through a room")
        answers = zip(*each(hear, clips), strict=True)
        for name, own in zip((*names, "The same from 5 s"), answers, strict=True):
            right = np.array([a.genre == clip.label for a, clip in zip(own, clips, strict=True)])
            error = calibration_error(np.array([a.confidence for a in own]), right)
            yield f"{name}; calibration error", f"{percent(right)}; {error:.3f}"

    def linear_probe(self):
        if self.recipe.name != "neural":
            return
        data = self.gtzan_data(self.in_gtzan)
        data = data.only([name for name in data.descriptors if name.startswith("musicnn.")])
        splits = {clip.path: clip.split for clip in self.clips}
        split, values = np.array([splits[path] for path in data.paths]), data.track_values()

        def right(known, new):
            probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=1000))
            return (
                probe.fit(values[known], data.labels[known]).predict(values[new])
                == data.labels[new]
            )

        folds = assign_folds(
            data.labels, group_tracks(data.labels, data.artists, data.recordings)[0]
        )
        grouped = np.concatenate([right(folds != f, folds == f) for f in np.unique(folds)])
        yield (
            "A linear probe on the network alone: folds; the published split",
            (f"{percent(grouped)}; {percent(right(split == 'train', split == self.split))}"),
        )

    def codec(self):
        files = {path.stem: path for path in (material.folder() / "lossless").glob("*.flac")}
        twins = [clip for clip in self.clips if clip.path.stem in files]
        model = self.recipe.train(self.data.subset(self.apart_from(twins)))
        pairs = [(clip.read(), read_file(files[clip.path.stem])) for clip in twins]
        agree = [
            len({answer(form, model, self.gate).genre for form in pair}) == 1 for pair in pairs
        ]
        yield "A lossless clip and its MP3 get one genre", percent(agree)

    def forms(self):
        model, shared_gate = self.model, self.gate

        def agreement(clip, rng):
            genre = answer(clip.read(), model, shared_gate).genre
            with tempfile.TemporaryDirectory() as folder:
                paths = forms.write_forms(clip.path, Path(folder)).values()
                return [answer(read_file(p), model, shared_gate).genre == genre for p in paths]

        agree = np.array(each(agreement, material.gtzan(self.split)[::4]))
        worst = agree.mean(axis=0).argmin()
        yield (
            f"The same genre in each of {len(forms.FORMS)} forms: all; the worst form",
            f"{agree.mean():.1%}; {percent(agree[:, worst])} ({[*forms.FORMS][worst]})",
        )

    def states(self):
        model, shared_gate, music = self.model, self.gate, self.music

        def hear(clip, rng):
            samples = clip.read()
            live = [p.state for p in predictions(samples, model, shared_gate)]
            heard = [state for state in live if state not in ("warming", "silence")]
            return answer(samples, model, shared_gate).state, heard

        def hear_over_a_bed(clip, rng):
            mixed = gate.over_a_bed(clip.read(), rng.choice(music).read(), 10)
            return answer(mixed, model, shared_gate).state, [
                p.state for p in predictions(mixed, model, shared_gate)[4:]
            ]

        rap = [clip for clip in music if clip.label == "hiphop"]
        noise = [clip for clip in self.held_out if clip.label == "noise"]
        for name, state, function, clips in (
            ("Music is `music`", "music", hear, music),
            ("Rap is `music`", "music", hear, rap),
            ("Talk is `speech`", "speech", hear, self.talk),
            ("Talk 10 dB above a music bed is `speech`", "speech", hear_over_a_bed, 3 * self.talk),
            ("Noise is `noise`", "noise", hear, noise),
        ):
            whole, live = zip(*each(function, clips), strict=True)
            share = np.mean([heard == state for own in live for heard in own])
            yield f"{name}: clips; live", f"{percent([s == state for s in whole])}; {share:.1%}"

    def cuts(self):
        model, shared_gate = self.model, self.gate

        def delay(pair, rng):
            old, new = (scenes.levelled(clip.read()) for clip in pair)
            target = answer(new, model, shared_gate).genre
            live = predictions(np.concatenate([old, new]), model, shared_gate)
            cut = len(old) / SAMPLE_RATE_HZ
            if target in (None, [p for p in live if p.position <= cut][-1].genre):
                return None
            delays = (p.position - cut for p in live if p.position > cut and p.genre == target)
            return next(delays, np.inf)

        order = np.random.default_rng(0).permutation(self.music)[:121]
        pairs = [(a, b) for a, b in pairwise(order) if a.label != b.label]
        delays = [seconds for seconds in each(delay, pairs) if seconds is not None]
        yield (
            "Median time from a cut to the new clip's answer",
            (f"{np.median(delays):.1f} s over {len(delays)} cuts"),
        )

    def songs(self):
        if self.dev:  # the whole songs are kept for the report
            pairs = zip(self.music[::2], self.music[1::2], strict=False)
            alike = [(a, b) for a, b in pairs if (a.artist, a.label) == (b.artist, b.label)]
            songs = each(lambda pair, _: scenes.song(*(clip.read() for clip in pair)), alike)
        else:
            songs = [read_file(material.folder() / r["path"]) for r in material.rows("songs.csv")]
        changes = []
        for song in songs:
            live = predictions(song, self.model, self.gate)
            genres = [p.genre for p in live if p.position >= 15 and p.genre]
            changes.append(sum(a != b for a, b in pairwise(genres)))
        yield (
            "Changes of genre within a song, after 15 s",
            (f"{np.mean(changes):.2f} in {len(songs)} songs; at most {max(changes)}"),
        )

    def radio(self):
        audio, items = scenes.radio_hour(self.music, self.talk, np.random.default_rng(0))
        tagger = Tagger(self.model, gate=self.gate)
        segments = [e for e in [*tagger.feed(audio), *tagger.flush()] if e.type == "segment"]
        found = np.array([segment.start for segment in segments[1:]])
        errors = [np.abs(found - start).min() for start, _, _ in items[1:]]
        # An item claims the one segment of its state that overlaps it most.
        claimed = {
            max(
                segments, key=lambda s: (s.state == state) * (min(s.end, end) - max(s.start, start))
            )
            for start, end, state in items
        }
        yield (
            "An hour of radio: median boundary error; segments that match nothing",
            (
                f"{np.median(errors):.1f} s over {len(errors)}; "
                f"{len(segments) - len(claimed)} of {len(segments)}"
            ),
        )


def answer(samples, model, shared_gate):
    try:
        return classify([samples], Ear(model, shared_gate))
    except TooShortError:  # it took a short sound for music
        return classify([np.tile(samples, 8)], Ear(model, shared_gate))


def predictions(samples, model, shared_gate):
    return [e for e in Tagger(model, gate=shared_gate).feed(samples) if e.type == "prediction"]


MEASURES = (
    "folds",
    "published_split",
    "linear_probe",
    "codec",
    "forms",
    "states",
    "cuts",
    "songs",
    "radio",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", nargs="?", default="default", choices=RECIPES)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--only", nargs="+", default=MEASURES, choices=MEASURES)
    options = parser.parse_args()
    study = Study(RECIPES[options.recipe], dev=options.dev)
    print("| Measure | Result |\n| --- | --- |")
    for measure in options.only:
        for name, result in getattr(study, measure)():
            print(f"| {name} | {result} |", flush=True)
