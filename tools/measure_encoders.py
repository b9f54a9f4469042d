"""How much of some whole songs each encoder hears live, and what that costs."""

import time
from unittest.mock import patch

from genrestream.audio import SAMPLE_RATE_HZ, STEP_S
from genrestream.encoders.runner import Runner, shared_runner
from genrestream.model.catalogue import required_encoders


def encoders(study):
    listener, songs, spent = study.listener, study.songs(), []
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
        own = [cpu_s for runner, cpu_s in spent if runner is shared_runner(encoder)]
        heard_s = len(own) * encoder.patch_steps * STEP_S
        yield (
            f"{encoder.name}: share of the audio heard; of a core",
            f"{heard_s / seconds:.0%}; {sum(own) / seconds:.3%}",
        )
