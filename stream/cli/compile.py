"""`genrestream compile`."""

import numpy as np


def compile() -> None:
    """Compile the audio kernels now, so that no later start has to."""
    from ..audio.conversion import Converter
    from ..audio.convolution import smoothed
    from ..descriptors import SETS, Extractor
    from ..model.genre_model import Model
    from ..tagging.tagger import warm_up

    for name in ("light", "paper"):  # the encoders have no kernels of their own
        warm_up(Model.load(name))
    noise = Converter(48_000).convert(np.random.default_rng(0).normal(0, 0.1, 3 * 48_000))
    list((extractor := Extractor(SETS["gain-ratio"])).sounding_steps([noise], to_the_end=True))
    extractor.texture.describe()
    smoothed(noise, 0.5)
    print("The kernels are compiled for this CPU.")
