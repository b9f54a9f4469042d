"""Fixtures for the tests of outputs."""

from itertools import repeat

import numpy as np
import pytest
from apprise.plugins.custom_json import NotifyJSON
from genrestream.outputs import mqtt, notify, webhook

from tests.support import (
    RATE,
    silence,
    write_wav,
)


@pytest.fixture
def show(beat, tmp_path):
    return write_wav(tmp_path / "show.wav", np.tile(np.r_[beat[: 15 * RATE], silence(6)], 3))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(notify, "GATHER_S", 0.02)
    monkeypatch.setattr(NotifyJSON, "request_rate_per_sec", 0)
    for module in (webhook, mqtt):
        monkeypatch.setattr(module, "retry_delays", lambda: repeat(0.02))
        monkeypatch.setattr(module, "SHUTDOWN_GRACE_S", 0.02)
