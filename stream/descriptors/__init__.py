"""Samples become frames, and frames a vector that describes the latest 30 s."""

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
from .steps import Step
from .texture import LEAST_STEPS, TEXTURE_STEPS, Extractor, Texture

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
    "deep": (*_LIGHT, Musicnn, Whisper),  # costly families come last
}
FAMILIES = {family.name: family for families in SETS.values() for family in families}


def without_costly(descriptors: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the descriptors that every window has."""
    return tuple(name for name in descriptors if not FAMILIES[name.partition(".")[0]].is_costly)
