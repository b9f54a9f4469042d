"""Plays audio with titles through a Tagger, using only names that every release has."""

import pickle
import sys
from types import SimpleNamespace

from genrestream import Tagger

RATE = 16_000


def replay(tagger, audio, titles=()):
    """Return the predictions and the segments. `titles` are pairs of seconds and text."""
    events, fed = [], 0
    for seconds, title in titles:
        until = max(round(seconds * RATE), fed)
        events += [*tagger.feed(audio[fed:until]), *tagger.set_title(title)]
        fed = until
    events += [*tagger.feed(audio[fed:]), *tagger.flush()]
    return [[event for event in events if event.type == kind] for kind in ("prediction", "segment")]


if __name__ == "__main__":  # in the Python of an earlier release
    model, audio, titles = pickle.load(sys.stdin.buffer)
    results = replay(Tagger(model), audio, titles)
    plain = [[SimpleNamespace(**vars(event)) for event in events] for events in results]
    pickle.dump(plain, sys.stdout.buffer)
