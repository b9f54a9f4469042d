"""The queue between a source and the analysis."""

import pytest
from genrestream.sources import inlet
from genrestream.sources.inlet import Inlet, Title

from tests.support import hiss


@pytest.mark.parametrize(("may_drop", "kept", "dropped_s"), [(True, 4, 7), (False, 11, 0)])
def test_only_live_audio_is_dropped_when_stale_and_its_title_stays(
    monkeypatch, may_drop, kept, dropped_s
):
    class Clock:
        now = 0.0
        monotonic = time = classmethod(lambda cls: cls.now)

    monkeypatch.setattr(inlet, "time", Clock)
    queue = Inlet(lambda: None, may_drop=may_drop)
    queue.wanted_at = Clock.now
    queue.put(Title("Song"))
    for Clock.now in range(11):
        queue.put(hiss(1))
    title, *audio = queue.take()
    assert (title, len(audio), queue.dropped_s) == (Title("Song"), kept, dropped_s)
