"""Repeats the gain-ratio paper's experiment on GTZAN."""

import joblib
import material
import numpy as np
from genrestream.audio.decoding import decode_file
from genrestream.training.classifiers import (
    TOP_DESCRIPTORS,
    fit_ranges,
    paper_threshold,
    rank_by_pulse_clarity,
)
from genrestream.training.evaluation import cross_validate
from genrestream.training.extraction import describe_file
from genrestream.training.grouping import assign_folds, group_tracks
from genrestream.training.recipes import RECIPES

RECIPE = RECIPES["gain-ratio"]
PAPERS_THREE = ["acoustic.rolloff", "acoustic.zero_crossing_rate", "acoustic.tempo"]


def describe(path):
    return describe_file(path, decode_file(path), RECIPE.families)


def held_out_shares(data, choose):
    """Return the shares of held-out tracks under their genre's thresholds, classified and right."""
    folds = assign_folds(data.labels, group_tracks(data.labels, data.artists, data.recordings)[0])
    outcomes = []
    for fold in np.unique(folds):
        chosen = data.only(choose(data.subset(folds != fold)))
        ranges, new = fit_ranges(chosen.subset(folds != fold)), chosen.subset(folds == fold)
        for values, label in zip(new.track_values(), new.labels, strict=True):
            reading = ranges.place(values)
            right = reading.classified and reading.evidence.argmax() == label
            outcomes.append(((values <= ranges.highest[label]).all(), reading.classified, right))
    return [f"{share:.1%}" for share in np.mean(outcomes, axis=0)]


def under_common_thresholds(data, names):
    """Return the paper's measure: the share of files under thresholds fitted to those files."""
    values = data.only(names).track_values()
    thresholds = paper_threshold(values.max(axis=0), values.mean(axis=0))
    return f"{(values <= thresholds).all(axis=1).mean():.1%}"


def main():
    data, _ = material.dataset(RECIPE, material.gtzan())
    files = joblib.Parallel(-1)(joblib.delayed(describe)(p) for p in data.paths)
    columns = {name: np.array([file[name] for file in files]) for name in files[0]}
    ranking = rank_by_pulse_clarity(columns, data.labels)
    header = ("Descriptor", "Gain", "Split information", "Gain ratio")
    header += ("Highest in a genre", "Mean in genres", "Threshold")
    rows = []
    for r in ranking:
        figures = (*r.overall, max(r.by_genre), np.mean(r.by_genre), r.threshold)
        rows.append((r.name, *(f"{x:.3f}" for x in figures)))
    material.table(header, rows)
    material.table(
        ("Gain ratio", *data.genres), [(r.name, *(f"{x:.2f}" for x in r.by_genre)) for r in ranking]
    )
    ours = list(RECIPE.ranking(data, None))
    print(
        "The top three for files:",
        [r.name for r in ranking[:TOP_DESCRIPTORS]],
        "for streams:",
        ours,
        "\n",
    )
    choices = {
        "Our top three": (ours, lambda known: list(RECIPE.ranking(known, None))),
        "The paper's three": (PAPERS_THREE, lambda known: PAPERS_THREE),
    }
    material.table(
        (
            "",
            "Under the thresholds",
            "Under its genre's, held out",
            "In some genre's ranges",
            "Named rightly",
        ),
        [
            (title, under_common_thresholds(data, names), *held_out_shares(data, choose))
            for title, (names, choose) in choices.items()
        ],
    )
    selected = cross_validate(RECIPE, data, select=TOP_DESCRIPTORS)
    print(f"With three chosen against the genre instead: {selected.accuracy:.1%} named rightly")


if __name__ == "__main__":
    main()
