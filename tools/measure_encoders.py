"""Measures how much of some whole songs each encoder analyses live, and its CPU time."""

import time
from unittest.mock import patch

from folds import listener_of
from genrestream.audio import SAMPLE_RATE_HZ, STEP_S
from genrestream.encoders.runner import Runner, shared_runner
from genrestream.model.catalogue import required_encoders


def encoders(study):
    listener, songs, spent = listener_of(study), study.songs(), []
    run = Runner.run

    def timed(runner, features):
        started = time.process_time()
        output = run(runner, features)
        spent.append((runner, time.process_time() - started))
        return output

    with patch.object(Runner, "run", timed):
        for _, audio in songs:
            listener.live(audio)
    seconds = sum(len(audio) for _, audio in songs) / SAMPLE_RATE_HZ
    for encoder in required_encoders(study.recipe.name):
        runs = [cpu_s for runner, cpu_s in spent if runner is shared_runner(encoder)]
        heard_s = len(runs) * encoder.patch_steps * STEP_S
        yield (
            f"{encoder.name}: share of the audio heard; of a core",
            f"{heard_s / seconds:.0%}; {sum(runs) / seconds:.3%}",
        )
