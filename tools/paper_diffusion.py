"""Repeats the diffusion-map paper's experiments on GTZAN, and adds the comparisons that it lacks.

The paper leaves three settings open: the kernel's width, whether frames overlap, and whether flux
compares normalised spectra. They are chosen inside each training fold. The figure is written to
docs/.
"""

import warnings
from collections import Counter
from itertools import product
from pathlib import Path

import joblib
import material
import numpy as np
from genrestream.descriptors import SETS, Extractor
from genrestream.descriptors.families.paper import BINS, WINDOW
from genrestream.training.classifiers import paper_classifier
from genrestream.training.grouping import assign_folds, group_tracks
from genrestream.training.recipes import RECIPES
from genrestream.training.report import map_picture
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap, LocallyLinearEmbedding, SpectralEmbedding
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TEN = ["blues", "classical", "country", "disco", "hiphop", "jazz", "metal", "pop", "reggae", "rock"]
TASKS = {
    "2 genres": ["classical", "metal"],
    "5 genres": ["blues", "classical", "metal", "pop", "reggae"],
    "10 genres": TEN,
    "5 pairs": ["blues+country", "classical+jazz", "metal+rock", "pop+hiphop", "disco+reggae"],
}
WIDTHS = (0.5, 2, 8)  # times the median squared distance
FLUX = slice(4, 6)


def variants(clip):
    """Return a clip's 19 descriptors, by (frames overlap by half, flux uses raw magnitudes)."""
    samples, found = clip.read(), []
    for shifted in (samples, samples[len(WINDOW) // 2 :]):
        extractor = Extractor(SETS["paper"])
        list(extractor.sounding_steps([shifted]))
        found.append(extractor.texture.describe())
    plain, shifted = found
    # Frames that overlap by half are these two series, interleaved.
    pooled = (plain + shifted) / 2
    pooled[1:18:2] += ((plain - shifted)[:18:2] / 2) ** 2
    results = {}
    for overlap, raw in product((False, True), repeat=2):
        frames = np.lib.stride_tricks.sliding_window_view(samples, len(WINDOW))
        spectra = np.abs(np.fft.rfft(frames[:: len(WINDOW) // (1 + overlap)] * WINDOW))[:, :BINS]
        spectra /= 1 if raw else spectra.sum(axis=1, keepdims=True) + 1e-20
        flux = (np.diff(spectra, axis=0) ** 2).sum(axis=1)
        results[overlap, raw] = (pooled if overlap else plain).copy()
        results[overlap, raw][FLUX] = flux.mean(), flux.var()
    return results


def diffusion(known, labels, new, width):
    classifier = paper_classifier([known[labels == g] for g in np.unique(labels)], width)
    return np.array([classifier.place(values).evidence.argmax() for values in new])


def then_knn(*steps):
    def method(known, labels, new, _):
        return make_pipeline(*steps, KNeighborsClassifier(5)).fit(known, labels).predict(new)

    return method


def laplacian(known, labels, new, neighbours):
    """Classify by Laplacian eigenmaps. They cannot place new points, so those join unlabelled."""
    points = StandardScaler().fit(known).transform(np.vstack([known, new]))
    embedded = SpectralEmbedding(10, n_neighbors=neighbours, random_state=0).fit_transform(points)
    return then_knn()(embedded[: len(known)], labels, embedded[len(known) :], None)


def lle(method, neighbours):
    return LocallyLinearEmbedding(
        n_neighbors=neighbours, n_components=10, method=method, eigen_solver="dense"
    )


METHODS = {  # each method, with the settings to choose from
    "Raw k-NN": (then_knn(), [None]),
    "PCA": (then_knn(PCA(10)), [None]),
    "Diffusion map": (diffusion, WIDTHS),
    "Standardised k-NN": (then_knn(StandardScaler()), [None]),
    "Isomap": (then_knn(StandardScaler(), Isomap(n_neighbors=30, n_components=10)), [None]),
    "LLE": (then_knn(StandardScaler(), lle("standard", 30)), [None]),
    "Laplacian eigenmaps": (laplacian, [30]),
    "Hessian eigenmaps": (then_knn(StandardScaler(), lle("hessian", 80)), [None]),
}


def random_folds(labels, groups, count):
    folds = np.zeros(len(labels), int)
    splitter = StratifiedKFold(count, shuffle=True, random_state=0)
    for fold, (_, new) in enumerate(splitter.split(labels, labels)):
        folds[new] = fold
    return folds


def artist_folds(labels, groups, count):
    return assign_folds(labels, groups)


def held_out(method, values, labels, folds, setting):
    answers = np.zeros_like(labels)
    for fold in np.unique(folds):
        known, new = folds != fold, folds == fold
        answers[new] = method(values[known], labels[known], values[new], setting)
    return answers


def one_fold(tables, labels, groups, known, split):
    """Return each method's answers for the tracks outside `known`, and the map's best settings."""
    inner, answers = split(labels[known], groups[known], 3), {}

    def best(name, variants):
        method, settings = METHODS[name]

        def accuracy(choice):
            values, setting = tables[choice[0]][known], choice[1]
            return np.mean(held_out(method, values, labels[known], inner, setting) == labels[known])

        return max(product(variants, settings), key=accuracy)

    # The four embeddings that the paper did not try take the descriptors that suit the map.
    choices = {name: best(name, tables) for name in list(METHODS)[:4]}
    for name, (method, settings) in METHODS.items():
        variant, setting = choices.get(name, (choices["Diffusion map"][0], settings[0]))
        with warnings.catch_warnings(action="ignore"):
            answers[name] = method(
                tables[variant][known], labels[known], tables[variant][~known], setting
            )
    return answers, choices["Diffusion map"]


def experiment(tables, labels, groups, split):
    folds = split(labels, groups, 10)
    jobs = (
        joblib.delayed(one_fold)(tables, labels, groups, folds != f, split)
        for f in np.unique(folds)
    )
    answers, choices = {name: np.zeros_like(labels) for name in METHODS}, []
    for fold, (fold_answers, choice) in zip(
        np.unique(folds), joblib.Parallel(-1)(jobs), strict=True
    ):
        choices.append(choice)
        for name in METHODS:
            answers[name][folds == fold] = fold_answers[name]
    return answers, choices


def main():
    data, clips = material.dataset(RECIPES["paper"], material.gtzan())
    groups, _ = group_tracks(data.labels, data.artists, data.recordings)
    described = joblib.Parallel(-1)(joblib.delayed(variants)(clip) for clip in clips)
    tables = {key: np.array([clip[key] for clip in described]) for key in described[0]}
    for title, split in (("Random 10-fold", random_folds), ("Artist-grouped 5-fold", artist_folds)):
        accuracies, chosen = {name: [] for name in METHODS}, Counter()
        for task, classes in TASKS.items():
            numbers = {genre: n for n, pair in enumerate(classes) for genre in pair.split("+")}
            used = np.array([clip.label in numbers for clip in clips])
            labels = np.array([numbers[clip.label] for clip in clips[used]])
            task_tables = {key: values[used] for key, values in tables.items()}
            answers, choices = experiment(task_tables, labels, groups[used], split)
            chosen.update(choices)
            for name in METHODS:
                accuracies[name].append(f"{100 * np.mean(answers[name] == labels):.1f}")
            if split is random_folds and len(classes) > 2:
                shares = confusion_matrix(labels, answers["Diffusion map"], normalize="true")
                rows = [
                    (c, *(f"{100 * s:.0f}" for s in row))
                    for c, row in zip(classes, shares, strict=True)
                ]
                material.table((task, *classes), rows)
        material.table((title, *TASKS), [(name, *row) for name, row in accuracies.items()])
        print("The map's choices, as ((overlap, raw flux), width):", chosen.most_common(), "\n")

    pair = [
        tables[False, False][[clip.label == genre for clip in clips]] for genre in TASKS["2 genres"]
    ]
    points = paper_classifier(pair, WIDTHS[1]).examples.points.T
    picture = map_picture(np.split(points, [len(pair[0])]), TASKS["2 genres"])
    (Path(__file__).resolve().parents[1] / "docs/classical-and-metal.svg").write_text(
        picture, "utf-8"
    )


if __name__ == "__main__":
    main()
