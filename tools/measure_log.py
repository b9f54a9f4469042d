"""Measures how well the log and the live answers agree with a true running order.

python tools/measure_log.py [RECIPE ...]                   on the `test` songs
python tools/measure_log.py [RECIPE ...] --fold 0          on a third of the `dev` songs
python tools/measure_log.py neural --release PYTHON        with an earlier release's interpreter

The genre model and the gate have heard none of the fold's artists. The track model has heard all
of `dev`, so only `test` gives figures to report.
"""

import argparse
import pickle
import subprocess
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import folds
import joblib
import material
import numpy as np
import replay
import running_order
import scenes
import show_titles
import shows
from genrestream import Tagger
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.decoding import read_file
from genrestream.common.files import cache_folder
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from study import percent

TURNS = (0, 1)  # each song is played once in each
TITLE_HABITS = (show_titles.on_time, show_titles.late, show_titles.with_slogans)
CUT_AFTER_S, CUT_FOR_S = 100, 30
SAME_TEMPO = 0.01


class Contender(NamedTuple):
    """A model under test: a recipe that is trained without one fold, or an earlier release's."""

    recipe: str
    fold: int | str
    release: str | None = None  # an earlier release's Python, to measure its bundled model instead

    def live(self, audio, titles=()):
        """Return the predictions and the segments for audio with titles."""
        if self.release:
            order = pickle.dumps((self.recipe, audio, titles))
            command = [self.release, "-W", "ignore", replay.__file__]
            return pickle.loads(subprocess.check_output(command, input=order))
        model, gate = folds.model_of(self.recipe, self.fold), folds.gate_of(self.fold)
        return replay.replay(Tagger(model, gate=gate), audio, titles)

    def answer(self, audio):
        """Return the whole-file answer for audio."""
        model, gate = folds.model_of(self.recipe, self.fold), folds.gate_of(self.fold)
        return classify([audio], Analysis(model, gate))


def broadcast(plan):
    """Return a show's audio after a station's processing and codec, and its running order."""
    path = cache_folder() / "shows" / plan.name
    if not path.with_suffix(".order").exists():
        audio, items = plan.assemble()
        scenes.record(audio, scenes.broadcast_chain(plan.rng("chain")), path)
        path.with_suffix(".order").write_bytes(pickle.dumps(items))
    return read_file(path), pickle.loads(path.with_suffix(".order").read_bytes())


def gather(function, inputs):
    """Call the function on each input in parallel, and join the lists of outcomes by name."""
    outcomes = defaultdict(list)
    for result in joblib.Parallel(-1)(map(joblib.delayed(function), inputs)):
        for name, values in result.items():
            outcomes[name] += values
    return outcomes


def radio_outcomes(contender, has_titles, plan):
    audio, items = broadcast(plan)
    habit = TITLE_HABITS[(plan.number + plan.turn) % len(TITLE_HABITS)]
    titles = habit(items, plan.rng("titles")) if has_titles else []
    outcomes = running_order.log_outcomes(items, contender.live(audio, titles)[1])
    return outcomes | {habit.__name__: outcomes["one row"]}


def log(contender, has_titles=False):
    """Yield the report's rows on how well the segments of radio shows match the running order."""
    plans = shows.plans("radio", contender.fold, TURNS)
    found = gather(partial(radio_outcomes, contender, has_titles), plans)
    right, wrong = (sum(found[f"{n} seconds"]) / sum(found["seconds"]) for n in ("right", "wrong"))
    yield "Plays that are one row", percent(found["one row"])
    if has_titles:
        shares = (f"{np.mean(found[habit.__name__]):.1%}" for habit in TITLE_HABITS)
        yield "The same, if titles are on time; late; among slogans", "; ".join(shares)
    yield "Songs' time with the right genre `sure`; with a wrong one", f"{right:.1%}; {wrong:.1%}"
    yield "Boundaries within 3 s of a cut or a crossfade", percent(found["boundaries"])
    yield "Songs with a false stretch of talk or noise", percent(found["false stretch"])
    yield "Links of 8 s or more that are found", percent(found["links"])
    yield "Jingles that are no part of a song's row", percent(found["jingles"])


def titled(contender):
    """Yield the same rows as `log`, for shows that send titles."""
    return log(contender, has_titles=True)


def mix_outcomes(contender, plan):
    audio, items = broadcast(plan)
    return running_order.mix_outcomes(items, contender.live(audio)[1])


def mixes(contender, form="mix"):
    """Yield the report's rows on how well the changes of track in DJ mixes are found."""
    found = gather(partial(mix_outcomes, contender), shows.plans(form, contender.fold, TURNS))
    yield "Changes that are found", percent(found["found"])
    yield "False changes for each track", f"{sum(found['false']) / sum(found['tracks']):.2f}"


def loops(contender):
    """Yield the same rows as `mixes`, for mixes of looped dance clips."""
    return mixes(contender, "loops")


def song_outcomes(contender, song):
    audio = shows.song_audio(song)
    predictions, segments = contender.live(audio)
    outcomes = running_order.live_outcomes(song.label, predictions)
    if not contender.release:
        answer, row = contender.answer(audio), max(segments, key=lambda row: row.end - row.start)
        outcomes["same tempo"] = [np.isclose(answer.bpm or 0, row.bpm or 0, rtol=SAME_TEMPO)]
        outcomes["sure and right"] = [answer.sure and answer.genre == song.label]
        outcomes["sure and wrong"] = [answer.sure and answer.genre != song.label]
        outcomes["same key"] = [answer.key == row.key]
    return outcomes


def songs(contender):
    """Yield the report's rows on the predictions for whole songs that are played alone."""
    found = gather(partial(song_outcomes, contender), shows.library_of(contender.fold).songs)
    mean = {name: np.mean(values) for name, values in found.items()}
    yield (
        "Time with the right genre `sure`; with a wrong one",
        f"{mean['right']:.1%}; {mean['wrong']:.1%}",
    )
    yield "Changes of the label; jumps of tempo", f"{mean['changes']:.2f}; {mean['jumps']:.2f}"
    yield "Songs in which the tempo vanishes", percent(found["vanished"])
    if not contender.release:
        yield (
            "`classify` is `sure` and right; `sure` and wrong",
            f"{mean['sure and right']:.1%}; {mean['sure and wrong']:.1%}",
        )
        yield (
            "`classify` and the song's row agree on the tempo; on the key",
            f"{mean['same tempo']:.1%}; {mean['same key']:.1%}",
        )


def cut_outcomes(contender, pair):
    """Cut from one song into the middle of another, and measure the delay of the new genre.

    The new genre is the one that the second excerpt gets when it is played alone.
    """
    old, new = (scenes.levelled(shows.audible(shows.song_audio(song))) for song in pair)
    old, new = (
        old[: CUT_AFTER_S * SAMPLE_RATE_HZ],
        new[len(new) // 2 :][: CUT_FOR_S * SAMPLE_RATE_HZ],
    )
    target, cut_s = contender.live(new)[0][-1].genre, len(old) / SAMPLE_RATE_HZ
    predictions, _ = contender.live(np.concatenate([old, new]))
    if target in (None, [p for p in predictions if p.position <= cut_s][-1].genre):
        return {}
    delays = (p.position - cut_s for p in predictions if p.position > cut_s and p.genre == target)
    return {"delay": [next(delays, np.inf)]}


def cuts(contender):
    """Yield the report's row on how soon the genre changes after a cut."""
    order = np.random.default_rng(0).permutation(shows.library_of(contender.fold).songs)
    delays = np.array(gather(partial(cut_outcomes, contender), pairwise(order))["delay"])
    yield (
        "From a cut to the new genre: median; within 15 s",
        f"{np.median(delays):.1f} s; {percent(delays <= 15)}",
    )


MEASURES = {measure.__name__: measure for measure in (log, titled, mixes, loops, songs, cuts)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["deep", "light"], metavar="RECIPE")
    parser.add_argument("--fold", type=int, choices=folds.FOLDS)
    parser.add_argument("--release", metavar="PYTHON")
    parser.add_argument("--only", nargs="+", default=MEASURES, choices=MEASURES)
    options = parser.parse_args()
    fold = folds.TEST if options.fold is None else options.fold
    for recipe in () if options.release else options.recipes:  # fit here, not in every process
        folds.model_of(recipe, fold), folds.gate_of(fold)
    for name in options.only:
        contenders = [Contender(recipe, fold, options.release) for recipe in options.recipes]
        columns = [dict(MEASURES[name](contender)) for contender in contenders]
        rows = [(what, *(column[what] for column in columns)) for what in columns[0]]
        material.table((name, *options.recipes), rows)
