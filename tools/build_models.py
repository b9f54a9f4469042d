"""Rebuilds the bundled models from the whole corpus.

python tools/build_models.py [gate] [key] [light] [paper] [neural] [deep] [tracks] [certainty]
"""

import sys
from pathlib import Path

import certainty
import gate
import key
import material
import track_model
from genrestream.training.recipes import RECIPES

FOLDER = Path(__file__).resolve().parent.parent / "models"
# In the order of building: a later model may be fitted to the answers of an earlier one.
NAMES = ("gate", "key", "light", "paper", "neural", "deep", "tracks", "certainty")
TOOLS = {"key": key, "tracks": track_model, "certainty": certainty}


def build(name):
    if name == "gate":
        return gate.train(material.clips())
    if name in TOOLS:
        return TOOLS[name].train()
    clips = material.gtzan() if name == "paper" else material.music()
    return RECIPES[name].train(material.dataset(RECIPES[name], clips)[0])


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        path = FOLDER / f"{name}.npz"
        build(name).save(path)
        print(f"{path.name}: {path.stat().st_size:,} bytes", flush=True)
