"""The command `genrestream compile`."""


def compile() -> None:
    """Compile the analysis code now, so that later starts are fast.

    This step is optional. Without it, the first command that analyses audio compiles the code.
    """
    import numpy as np

    from ..audio.conversion import Converter
    from ..audio.convolution import lowpass
    from ..descriptors import SETS, Extractor
    from ..model.genre_model import Model
    from ..tagging.tagger import warm_up

    for name in ("light", "paper"):  # `neural` and `deep` use no other kernels
        warm_up(Model.load(name))
    noise = Converter(48_000).convert(np.random.default_rng(0).normal(0, 0.1, 3 * 48_000))
    list((extractor := Extractor(SETS["gain-ratio"])).sounding_steps([noise], to_the_end=True))
    extractor.texture.describe()
    lowpass(noise, 0.5)
    print("The kernels are compiled for this CPU.")
