"""One value of each descriptor for a whole file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..audio import SAMPLE_RATE_HZ, Floats
from ..audio.opening import open_file
from ..descriptors import LEAST_STEPS, TEXTURE_STEPS, Extractor, Families
from ..errors import GenrestreamError


def describe_file(path: Path, blocks: Iterable[Floats], families: Families) -> dict[str, float]:
    """The mean over its 30 s windows of sound, after its sampling rate and length."""
    with open_file(path) as container:
        rate = container.streams.audio[0].rate
    extractor = Extractor(families)
    texture = extractor.texture
    totals, steps = np.zeros((2, len(texture.names)))

    def close_window() -> None:
        values = texture.describe()
        is_heard = ~np.isnan(values)  # a short last window may hold no patch of a costly encoder
        totals[is_heard] += texture.steps * values[is_heard]
        steps[is_heard] += texture.steps
        texture.resize(0)

    for _ in extractor.sounding_steps(blocks, to_the_end=True):
        if texture.steps == TEXTURE_STEPS:
            close_window()
    if texture.steps >= LEAST_STEPS:
        close_window()
    if not steps.all():
        seconds = 5 if any(family.is_costly for family in families) else 2.5
        raise GenrestreamError(
            f"{path} is silent or too short: describing takes {seconds} s of sound"
        )
    values = {
        name: float(f"{v:.6g}") for name, v in zip(texture.names, totals / steps, strict=True)
    }
    length = round(extractor.step.received / SAMPLE_RATE_HZ, 3)
    return {"sampling_rate": rate, "length": length, **values}
