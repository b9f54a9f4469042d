"""How a model follows whole songs and streams. Each measure yields rows of (what, result)."""

import time
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import scenes
from genrestream.audio import SAMPLE_RATE_HZ, STEP_S
from genrestream.encoders.runner import Runner, shared_runner
from genrestream.events import label
from genrestream.manifold.catalogue import required_encoders
from study import each, percent

TEMPO_JUMP = 0.04  # between one tempo that is shown and the next, as a ratio's logarithm
BOUNDARY_WITHIN_S = 10


def song_figures(genre, predictions, segments):
    """Shares of time with the right genre and a wrong one, changes, jumps and segments."""
    heard = [p for p in predictions if p.state != "warming"]
    sure = [p.genre for p in heard if p.genre and p.sure]
    bpms = [p.bpm for p in heard if p.bpm]
    return (
        sure.count(genre) / len(predictions),
        (len(sure) - sure.count(genre)) / len(predictions),
        sum(a != b for a, b in pairwise(map(label, heard))),
        sum(abs(np.log(a / b)) > TEMPO_JUMP for a, b in pairwise(bpms)),
        sum(segment.state != "silence" for segment in segments),
    )


def songs(study):
    listener, songs, spent = study.listener, study.songs(), []
    run = Runner.run

    def timed(runner, features):
        started = time.process_time()
        output = run(runner, features)
        spent.append((runner, time.process_time() - started))
        return output

    with patch.object(Runner, "run", timed):
        figures = [song_figures(genre, *listener.live(audio)) for genre, audio in songs]
    right, wrong, changes, jumps, segments = np.mean(figures, axis=0)
    seconds = sum(len(audio) for _, audio in songs) / SAMPLE_RATE_HZ
    yield f"{len(songs)} whole songs: right and sure; wrong and sure", f"{right:.1%}; {wrong:.1%}"
    yield (
        "Changes of label; jumps of tempo; segments",
        f"{changes:.2f}; {jumps:.2f}; {segments:.2f}",
    )
    yield "Named rightly by `classify`", percent([listener.answer(a).genre == g for g, a in songs])
    for encoder in required_encoders(study.recipe.name):
        own = [cpu_s for runner, cpu_s in spent if runner is shared_runner(encoder)]
        heard_s = len(own) * encoder.patch_steps * STEP_S
        yield (
            f"{encoder.name}: share of the audio heard; of a core",
            f"{heard_s / seconds:.0%}; {sum(own) / seconds:.3%}",
        )


def cuts(study):
    listener, songs = study.listener, [audio for _, audio in study.songs()]

    def delay(pair, _):
        old, new = scenes.levelled(pair[0]), scenes.levelled(pair[1].read())
        target, cut = listener.answer(new).genre, len(old) / SAMPLE_RATE_HZ
        live, _ = listener.live(np.concatenate([old, new]))
        if target in (None, [p for p in live if p.position <= cut][-1].genre):
            return None
        return next((p.position - cut for p in live if p.position > cut and p.genre == target), 99)

    order = np.random.default_rng(0).permutation(study.music)
    after_clips = [(a.read(), b) for a, b in pairwise(order[:101]) if a.label != b.label]
    after_songs = [
        (songs[n % len(songs)][: 100 * SAMPLE_RATE_HZ], b) for n, b in enumerate(order[:48])
    ]
    for name, pairs in (("a clip", after_clips), ("100 s of a song", after_songs)):
        delays = [seconds for seconds in each(delay, pairs) if seconds is not None]
        yield (
            f"From a cut after {name} to the new answer: median; within 15 s",
            f"{np.median(delays):.1f} s; {percent(np.array(delays) <= 15)}",
        )


def radio(study):
    audio, items = scenes.radio_hour(study.gtzan, study.talk, np.random.default_rng(0))
    _, segments = study.listener.live(audio)
    found = np.array([segment.start for segment in segments[1:]])
    for kind in ("cut", "talk", "crossfade"):
        errors = np.array([np.abs(found - i.start).min() for i in items[1:] if i.link == kind])
        yield (
            f"An hour of radio, at each {kind}: median error; found within {BOUNDARY_WITHIN_S} s",
            f"{np.median(errors):.1f} s; {percent(errors <= BOUNDARY_WITHIN_S)}",
        )
    # An item claims the one segment of its state that overlaps it most.
    claimed = {
        max(
            segments,
            key=lambda s: (s.state == i.state) * (min(s.end, i.end) - max(s.start, i.start)),
        )
        for i in items
    }
    yield "Its segments that match nothing", f"{len(segments) - len(claimed)} of {len(segments)}"
