"""Computes descriptors: numbers that each measure one property of the latest 30 s of a stream.

`steps` cuts 16 kHz samples into 15 ms frames, grouped in steps of 0.5 s. Each family (a group of
related descriptors) in `families` reduces a step to a row of sums. `texture` adds up the rows of
the latest 30 s, called the texture window, and the families turn those totals into descriptors.
SETS names the families that each kind of model uses.
"""

from ..audio import STEP_S
from .families import Family, qualified_names
from .families.acoustic import Acoustic
from .families.encoded import Musicnn, Whisper
from .families.modulation import Modulation
from .families.paper import Paper
from .families.rhythm import Rhythm
from .families.ripple import Ripple
from .families.timbre import Timbre
from .families.tonal import Tonal
from .steps import TEXTURE_STEPS, Step
from .texture import LEAST_STEPS, Extractor, Texture

__all__ = [
    "LEAST_STEPS",
    "STEP_S",
    "TEXTURE_STEPS",
    "Extractor",
    "Family",
    "Step",
    "Texture",
    "qualified_names",
    "without_costly",
]

Families = tuple[type[Family], ...]

_LIGHT: Families = (Timbre, Modulation, Ripple, Rhythm, Tonal)
SETS: dict[str, Families] = {
    "light": _LIGHT,
    "paper": (Paper,),
    "gain-ratio": (Acoustic,),
    "neural": (*_LIGHT, Musicnn),
    "deep": (*_LIGHT, Musicnn, Whisper),  # a costly family must come last
}
FAMILIES = {family.name: family for families in SETS.values() for family in families}


def without_costly(descriptors: tuple[str, ...]) -> tuple[str, ...]:
    """Return the descriptor names without those of a costly family, which may be NaN.

    A costly family, such as Whisper's, is too slow to run on all of the audio.
    """
    return tuple(name for name in descriptors if not FAMILIES[name.partition(".")[0]].is_costly)
