import numpy as np

from tests.support import RATE


def signal(samples):
    """What the makers' own implementations were given, to make the stored outputs."""
    t = np.arange(samples) / RATE
    sweep, tone = np.sin(2 * np.pi * (110 * t + 400 * t**2)), np.sin(2 * np.pi * 660 * t)
    kick = np.sin(2 * np.pi * 60 * t) * np.exp(-12 * (t % 0.5))
    hat = np.sin(2 * np.pi * 2e5 * t**2) * np.exp(-30 * ((t + 0.25) % 0.5))
    return (0.2 * sweep + 0.3 * kick + 0.05 * hat + 0.1 * tone).astype(np.float32)
