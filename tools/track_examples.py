"""Turns assembled shows into the track model's examples: cues for each step, and the truth."""

from itertools import groupby

import numpy as np
import running_order
import show_titles
from genrestream.audio import STEP_S
from genrestream.model.cues import AFTER, Views
from genrestream.model.diffusion import Metric
from genrestream.model.track_model import NOISE, SONG, SPEECH, SPOT
from genrestream.tagging.titles import TitleTracker
from shows import choice
from sklearn.covariance import shrunk_covariance
from track_fitting import Run

TIMBRE_AXES = 40
KINDS = {"song": SONG, "link": SPEECH, "news": SPEECH, "noise": NOISE}
TITLE_HABITS = {
    show_titles.absent: 0.32,
    show_titles.programmes: 0.06,
    show_titles.stalling: 0.02,
    show_titles.on_time: 0.13,
    show_titles.late: 0.13,
    show_titles.very_late: 0.05,
    show_titles.with_slogans: 0.29,
}
UNTITLED = (show_titles.absent, show_titles.programmes, show_titles.stalling)
# A title that stands outranks the sound. So some songs share one with the next, as in a medley.
MEDLEY_SHARE, LONGEST_MEDLEY_S = 0.15, 400
UNLEVELLED_SHARE, FLATTENED_SHARE = 0.3, 0.12
SHORT_RUN_SHARE, SHORT_RUN_STEPS, LONG_RUN_STEPS = 0.6, 160, 2400  # the steps are means


def fit_timbre(shows):
    """Return a projection of the descriptors that best separates the songs within a show."""
    means, within, count = [], 0.0, 0
    everything = np.concatenate([[s.descriptors for s in sounds[::20] if s] for sounds, _ in shows])
    mean, deviation = everything.mean(axis=0), everything.std(axis=0) + 1e-4
    for sounds, items in shows:
        show_means = []
        for item, (start, end) in zip(items, running_order.cores(items), strict=True):
            steps = sounds[int(start / STEP_S) + 6 : int(end / STEP_S) : 3]
            if item.kind == "song" and len(rows := [s.descriptors for s in steps if s]) > 5:
                scores = ((rows - mean) / deviation).clip(-4, 4)
                show_means.append(scores.mean(axis=0))
                scores -= show_means[-1]
                within, count = within + scores.T @ scores, count + len(scores)
        means += [*(show_means - np.mean(show_means, axis=0))]
    variances, axes = np.linalg.eigh(shrunk_covariance(within / count, 0.2))
    whitening = axes / np.sqrt(variances)
    directions = np.linalg.svd(means @ whitening, full_matrices=False)[2][:TIMBRE_AXES]
    projection = (directions @ whitening.T / deviation).astype(np.float32)
    return Metric(mean - 4 * deviation, mean + 4 * deviation, mean, projection)


def runs_of(sounds, items, timbre, rng):
    """Cut a show into runs, as if listening restarted now and then. Each run gets new titles."""
    first, starts = 0, [int(item.start / STEP_S) for item in items]
    while first < len(sounds):
        mean_steps = SHORT_RUN_STEPS if rng.random() < SHORT_RUN_SHARE else LONG_RUN_STEPS
        end = min(first + 10 + int(rng.exponential(mean_steps)), len(sounds))
        end = next((step for step in range(first, end) if not sounds[step]), end)
        if end - first >= 10:
            habit = choice(TITLE_HABITS, rng)
            order = items if habit in UNTITLED else _with_medleys(items, rng)
            titles, (kinds, zones) = habit(order, rng), _truth(sounds, order)
            item = np.searchsorted(zones[:, 1], first + 4, "right") - 1
            run_zones = (zones[item:] - first).clip(1)
            run_zones[0] = 0
            heard = _at_other_levels(sounds[first:end], kinds[item:], run_zones, rng)
            cues = _cues(heard, _shown(titles, first, end, rng), timbre)
            yield Run(*cues, kinds[item:], run_zones)
        # Listening often begins with an item, as when a file is played.
        first = max(end, first + 1)
        first = min((s for s in starts if first <= s < first + 150), default=first)


def _with_medleys(items, rng):
    """Return the running order with a few neighbouring songs joined into one item."""
    result = items[:1]
    for item in items[1:]:
        is_song, last = item.kind == "song", result[-1]
        could_join = is_song and last.kind == "song" and item.end - last.start < LONGEST_MEDLEY_S
        if could_join and rng.random() < MEDLEY_SHARE:
            result[-1] = last._replace(end=item.end)
        else:
            result.append(item)
    return result


def _at_other_levels(sounds, kinds, zones, rng):
    """Return the steps with random changes of level, so that the model cannot rely on levels.

    Only a station levels its items, only some items fade out, and noise is mostly faint.
    """
    levels = np.array([sound.level_db for sound in sounds])
    if rng.random() < FLATTENED_SHARE:
        levels = np.maximum(levels, np.median(levels) - rng.uniform(1, 6))
    gains = rng.normal(0, 8, len(kinds)) - rng.uniform(0, 15, len(kinds)) * (kinds == SPEECH)
    gains *= rng.random() < UNLEVELLED_SHARE
    gains -= rng.uniform(0, 35, len(kinds)) * (kinds == NOISE)
    levels += gains[np.searchsorted(zones.mean(axis=1), np.arange(len(sounds)), "right") - 1]
    return [sound._replace(level_db=db) for sound, db in zip(sounds, levels.tolist(), strict=True)]


def _truth(sounds, items):
    """Return each item's kind, and the first and the last step at which the item may start.

    A jingle or an advert counts as speech if the gate finds more speech than music in it.
    """
    kinds = []
    for item, (start, end) in zip(items, running_order.spans(items), strict=True):
        steps = sounds[int(start / STEP_S) + 3 : int(end / STEP_S) + 3]
        music, speech, _ = sum((sound.chances for sound in steps if sound), np.zeros(3))
        kinds.append(KINDS.get(item.kind, SPEECH if speech > music else SPOT))
    joins = np.array([(0, 0), *running_order.joins(items)]) / STEP_S
    zones = np.column_stack([np.floor(joins[:, 0]), np.ceil(joins[:, 1])]).astype(int)
    kept = [
        n for n, kind in enumerate(kinds) if not n or kind in (SONG, SPOT) or kind != kinds[n - 1]
    ]
    return np.array(kinds)[kept], zones[kept]


def _shown(titles, first, end, rng):
    """Return the title at each step of a run. The first title is sometimes delayed."""
    numbers = np.searchsorted([at for at, _ in titles], (np.arange(first, end) + 0.99) * STEP_S)
    delay = rng.integers(30) if rng.random() < 0.3 else 0
    return [titles[n - 1][1] if n and step >= delay else None for step, n in enumerate(numbers)]


def _cues(sounds, shown, timbre):
    """Return the track model's inputs for each step: the cues before the step, and those after."""
    views, titles = Views(timbre), TitleTracker()
    before = np.zeros((len(sounds), *views.cues.before.shape), np.float32)
    after = np.zeros((len(sounds) + AFTER[-1], *views.cues.after.shape), np.float32)
    for text, steps in groupby(range(len(sounds)), shown.__getitem__):
        titles.show(text)
        for step in steps:
            views.add(sounds[step], titles.step())
            before[step], after[step] = views.cues.before, views.cues.after
    ended = [after[age - 1 :, n][: len(sounds)] for n, age in enumerate(AFTER)]
    return before.astype(np.float16), np.stack(ended, axis=1).astype(np.float16)
