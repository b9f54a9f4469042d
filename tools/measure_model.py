"""Measures recipes, giving the figures that the model cards state.

python tools/measure_model.py [RECIPE ...]          for reporting: score the `test` clips and songs
python tools/measure_model.py [RECIPE ...] --dev    for design choices: use nothing of `test`

Without --dev, the models come from the cache of `folds`. After changing a recipe, first rebuild its
bundled model with tools/build_models.py.
"""

import argparse

import material
import measure_clips as clips
from genrestream.training.recipes import RECIPES
from measure_encoders import encoders
from study import Study

MEASURES = {
    measure.__name__: measure
    for measure in (
        clips.wide,
        clips.full,
        clips.gtzan,
        clips.the_map,
        clips.folds,
        clips.other_forms,
        clips.states,
        encoders,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["deep", "neural", "light"], metavar="RECIPE")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--only", nargs="+", default=MEASURES, choices=MEASURES)
    options = parser.parse_args()
    studies = [Study(RECIPES[name], dev=options.dev) for name in options.recipes]
    for name in options.only:
        columns = [dict(MEASURES[name](study)) for study in studies]
        rows = [(what, *(column.get(what, "") for column in columns)) for what in columns[0]]
        material.table((name, *options.recipes), rows)
