"""Measures a model's answers for single clips. Each measure yields rows of (name, result)."""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import forms
import gate
import material
import numpy as np
import scenes
from folds import listener_of
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.audio.decoding import read_file
from genrestream.model.classifiers import Placement
from genrestream.training import classifiers
from genrestream.training.evaluation import Answers, calibration_error
from genrestream.training.grouping import assign_folds, group_tracks
from study import each, percent

LEAST_CLIPS = 5  # of a genre, for its recall to count in the second of the means
TEN_STYLES = (
    *("house", "techno", "trance", "drum and bass", "hard dance"),
    *("breakbeat", "ambient", "downtempo", "electro", "industrial"),
)
CODECS = {
    "opus": "-c:a libopus -application lowdelay -frame_duration 60 -b:a 19k",
    "m4a": "-c:a aac -b:a 32k",
}


def mean_recall(labels, answers, least=1):
    labels, answers = np.array(labels), np.array(answers)
    names, counts = np.unique(labels, return_counts=True)
    return np.mean([np.mean(answers[labels == name] == name) for name in names[counts >= least]])


def recalls(clips, genres):
    """Yield one row for all the wide clips, and one for the recent clips.

    A row has three mean recalls and the accuracy. The means are over the model's genres, over those
    with at least LEAST_CLIPS clips, and over all genres including those that the model lacks.
    """
    for name, wanted in (("all", ("4q", "ishkur", "recent")), ("recent", ("recent",))):
        pairs = [(c.label, g) for c, g in zip(clips, genres, strict=True) if c.collection in wanted]
        named = [pair for pair in pairs if pair[0] not in material.LEFT_OUT]
        means = [
            mean_recall(*zip(*some, strict=True), least)
            for some, least in ((named, 1), (named, LEAST_CLIPS), (pairs, 1))
        ]
        yield name, "; ".join([*(f"{m:.1%}" for m in means), percent([a == b for a, b in named])])


def style_recall(clips, styles):
    pairs = [(c.style, s) for c, s in zip(clips, styles, strict=True) if c.style in TEN_STYLES]
    return f"{mean_recall(*zip(*pairs, strict=True)):.1%} of {len(pairs)}"


def trust(clips, genres, confidences, sure):
    """Return, as text, the share of sure answers, their accuracy, and the calibration error."""
    right = np.array([clip.label for clip in clips]) == np.array(genres)
    error = calibration_error(np.array(confidences), right)
    return f"{np.mean(sure):.0%}; {right[np.array(sure)].mean():.1%}; {error:.3f}"


def by_name(labels, answers, sure):
    """Return, as text, each label's recall and how many sure answers with that label are right."""
    labels, answers, sure = map(np.array, (labels, answers, sure))
    return ", ".join(
        f"{name} {np.sum(said & meant)}/{meant.sum()} ({np.sum(said & sure & meant)}/"
        f"{np.sum(said & sure)})"
        for name in sorted({*labels} - {""})
        for said, meant in [(answers == name, labels == name)]
    )


def from_descriptors(clips, model, answers):
    genres = np.array(model.genres)[answers.genres]
    for name, result in recalls(clips, genres):
        yield f"mean recall, {name}", result
    yield "ten styles", style_recall(clips, answers.styles)
    gtzan = [c.label == g for c, g in zip(clips, genres, strict=True) if c.collection == "gtzan"]
    yield "GTZAN", percent(gtzan)
    if songs := [c.label == g for c, g in zip(clips, genres, strict=True) if c.is_whole_song]:
        yield "whole songs", percent(songs)


def folds(study):
    """Cross-validate on the clips outside `test`, without the gate. Design choices rest on this."""
    data, clips = study.dev_data, study.dev_clips
    fold_of = assign_folds(data.labels, group_tracks(data.labels, data.artists, data.recordings)[0])
    order = np.argsort(np.argsort(fold_of, kind="stable"))
    for name, recipe in variants(study.recipe).items():
        models = [recipe.train(data.subset(fold_of != fold)) for fold in np.unique(fold_of)]
        parts = [vars(Answers.of(m, data.subset(fold_of == f))) for f, m in enumerate(models)]
        answers = Answers(*(np.concatenate([p[key] for p in parts])[order] for key in parts[0]))
        for what, result in from_descriptors(clips, models[0], answers):
            yield f"Folds, {name}: {what}", result
        wide = np.array([clip.is_wide for clip in clips])
        genres, sure = np.array(data.genres)[answers.genres][wide], answers.sure[wide]
        yield f"Folds, {name}: trust", trust(clips[wide], genres, answers.confidences[wide], sure)
        yield f"Folds, {name}: genres", by_name([c.label for c in clips[wide]], genres, sure)
        styled = data.styles != ""
        styles = by_name(data.styles[styled], answers.styles[styled], styled[styled])
        yield f"Folds, {name}: styles", styles


class Unmapped:
    """The default classifier without its diffusion map, for comparison."""

    def __init__(self, data):
        self.metric, points, counts = classifiers.fit_metric_and_examples(data)
        self.examples = classifiers.fit_density(points, counts)

    def place(self, values):
        point = self.metric.project(values)
        return Placement(self.examples.evidence(point), point)


def variants(recipe):
    return {"with the map": recipe, "without the map": replace(recipe, fit=Unmapped)}


def the_map(study):
    data, clips = material.dataset(study.recipe, study.music)
    for name, recipe in variants(study.recipe).items():
        model = recipe.train(study.data)
        for what, result in from_descriptors(clips, model, Answers.of(model, data)):
            yield f"Without the gate, {name}: {what}", result
    diffusion = listener_of(study).model.classifier.map
    points = np.column_stack([diffusion.landmarks.T, np.ones(len(diffusion.embedding))])
    residual = diffusion.embedding - points @ np.linalg.lstsq(points, diffusion.embedding)[0]
    linear = 1 - residual.var(axis=0).sum() / diffusion.embedding.var(axis=0).sum()
    yield "Share of the map that a linear fit explains", f"{linear:.1%}"


def wide(study):
    listener, clips = listener_of(study), study.wide

    def hear(clip, rng):
        samples = clip.read()
        five_seconds = samples[4 * SAMPLE_RATE_HZ : 9 * SAMPLE_RATE_HZ]
        heard = (samples, scenes.through_a_room(samples, rng), five_seconds)
        return [listener.answer(form) for form in heard]

    names, heard = ("As they are", "Through a room", "From 5 s"), each(hear, clips)
    for name, answers in zip(names, zip(*heard, strict=True), strict=True):
        genres = [answer.genre or "" for answer in answers]
        for what, result in recalls(clips, genres):
            yield f"{name}, {what}: mean recalls; accuracy", result
        named = [(c, a) for c, a in zip(clips, answers, strict=True) if a.genre]
        columns = zip(*((c, a.genre, a.confidence, a.sure) for c, a in named), strict=True)
        yield f"{name}: sure; right among those; calibration error", trust(*columns)
    answers = [answers_of_clip[0] for answers_of_clip in heard]
    genres, sure = [a.genre or "" for a in answers], [a.sure for a in answers]
    yield "Each genre: found (right when sure)", by_name([c.label for c in clips], genres, sure)
    styles = [answer.style or "" for answer in answers]
    yield "Ten styles, when the genre must be right too", style_recall(clips, styles)
    claims = [
        a.style == c.style for c, a in zip(clips, answers, strict=True) if a.style_sure and c.style
    ]
    yield "Right among the styles that are sure", percent(claims)
    yield "Music is `music`", percent([answer.state == "music" for answer in answers])


def full(study):
    """Measure `classify` on whole files. Music of a genre that the model lacks counts as wrong."""
    listener = listener_of(study)
    clips = [clip for clip in study.full if clip.collection == "new" or clip.is_whole_song]
    answers = each(lambda clip, _: listener.answer(clip.read()), clips)
    pairs = list(zip(clips, answers, strict=True))
    yield (
        "New music: right",
        percent([a.genre == c.label for c, a in pairs if c.collection == "new"]),
    )
    yield "Whole songs: right", percent([a.genre == c.label for c, a in pairs if c.is_whole_song])
    yield "Music is `music`", percent([answer.state == "music" for answer in answers])
    labels, genres = [clip.label for clip in clips], [answer.genre or "" for answer in answers]
    yield "Each genre: found (right when sure)", by_name(labels, genres, [a.sure for a in answers])


def gtzan(study):
    listener, clips = listener_of(study), study.gtzan

    def hear(clip, _):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"copy.{suffix}") for suffix in CODECS]
            pairs = zip(CODECS.values(), paths, strict=True)
            outputs = [word for options, path in pairs for word in (*options.split(), path)]
            subprocess.run(["ffmpeg", "-v", "error", "-i", clip.path, *outputs], check=True)
            return [listener.answer(read_file(path)).genre for path in (clip.path, *paths)]

    plain, *coded = np.array(each(hear, clips)).T
    yield "GTZAN, with all genres competing", percent(plain == [clip.label for clip in clips])
    for name, genres in zip(("Opus at 19 kbit/s", "AAC at 32 kbit/s"), coded, strict=True):
        yield f"Such a clip keeps its genre through {name}", percent(genres == plain)


def other_forms(study):
    listener = listener_of(study)

    def agreement(clip, _):
        genre = listener.answer(clip.read()).genre
        with tempfile.TemporaryDirectory() as folder:
            paths = forms.write_forms(clip.path, Path(folder)).values()
            return [listener.answer(read_file(path)).genre == genre for path in paths]

    agree = np.array(each(agreement, study.gtzan[::8]))
    worst = agree.mean(axis=0).argmin()
    yield (
        f"The same genre in each of {len(forms.FORMS)} forms: all; the worst form",
        f"{agree.mean():.1%}; {percent(agree[:, worst])} ({[*forms.FORMS][worst]})",
    )


def states(study):
    listener, music = listener_of(study), study.music

    def hear(clip, rng, bed=False):
        samples = gate.over_a_bed(clip.read(), rng.choice(music).read(), 10) if bed else clip.read()
        live = [p.state for p in listener.live(samples)[0]]
        return listener.answer(samples).state, [s for s in live if s not in ("warming", "silence")]

    def hear_over_a_bed(clip, rng):
        return hear(clip, rng, bed=True)

    noise = [clip for clip in study.held_out if clip.label == "noise"]
    for name, state, function, clips in (
        ("Rap is `music`", "music", hear, [c for c in study.wide if c.label == "hiphop"]),
        ("Dance music is `music`", "music", hear, [c for c in study.wide if c.style]),
        ("Talk is `speech`", "speech", hear, study.talk),
        ("Talk 10 dB above a music bed is `speech`", "speech", hear_over_a_bed, study.talk),
        ("Noise is `noise`", "noise", hear, noise),
    ):
        whole, live = zip(*each(function, clips), strict=True)
        share = np.mean([heard == state for clip_states in live for heard in clip_states])
        yield f"{name}: clips; live", f"{percent([s == state for s in whole])}; {share:.1%}"
