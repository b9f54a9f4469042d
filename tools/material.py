"""Loads the research corpus for the other tools. docs/development.md describes its layout."""

import csv
import os
import re
import sys
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from genrestream.audio.decoding import read_file
from genrestream.training.corpus import Track
from genrestream.training.dataset import load_dataset
from genrestream.training.grouping import lead_artist

# The proportions for splitting artists and speakers. GTZAN keeps its published split.
SPLITS = ["test"] * 3 + ["valid"] * 2 + ["train"] * 5
WHOLE_SONG_S = 100
LEFT_OUT = ("folk",)  # in cross-validation, under half of its `sure` answers were right


@dataclass(frozen=True)
class Clip(Track):
    """A track of the research corpus, with its collection and its split."""

    collection: str = ""
    split: str = ""
    bpm: float | None = None
    is_whole_song: bool = False

    @property
    def is_music(self):
        return self.label not in ("speech", "noise")

    @property
    def is_wide(self):
        return self.collection in ("4q", "ishkur", "recent")

    @property
    def is_full(self):
        """Return whether the clip is in full.csv: `new` music, or the `original` of a wide clip."""
        return self.collection in ("new", "original")

    def read(self):
        return read_file(self.path)


def folder(variable="GENRESTREAM_CORPUS"):
    if not os.environ.get(variable):
        sys.exit(f"Set {variable} to its folder: see docs/development.md.")
    return Path(os.environ[variable]).resolve()


def rows(name):
    with (folder() / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def clips():
    """Return every clip. GTZAN's clips keep their published split, and others are split by artist.

    A quarter of the `dev` artists of wide.csv and full.csv are `valid`.
    """
    found = [
        Clip(
            folder() / row["path"],
            row["label"],
            row["artist"],
            collection="gtzan",
            split=row["split"],
            bpm=float(row["bpm"]) if row["bpm"] else None,
        )
        for row in rows("gtzan.csv")
    ]
    for row in rows("extra.csv"):
        # Broadcast talk names no speakers, but clips such as `acomic` and `acomic2` share them.
        artist = row["artist"] or re.sub(r"\d+$", "", Path(row["path"]).stem)
        split = SPLITS[zlib.crc32(lead_artist(artist).encode()) % len(SPLITS)]
        path = folder() / row["path"]
        found.append(Clip(path, row["label"], artist, collection=row["set"], split=split))
    for row in rows("wide.csv"):
        era = "recent" if row["set"] == "recent" else ""
        path, style = folder() / row["path"], row["style"]
        found.append(Clip(path, row["label"], row["artist"], style, era, row["set"], split_of(row)))
    return found + recordings()


def recordings():
    """Return the music of full.csv, without the `dev` artists who are in recent-songs.csv."""
    kept_apart = {lead_artist(row["artist"]) for row in rows("recent-songs.csv")}
    return [
        Clip(
            folder("GENRESTREAM_RECORDINGS") / row["path"],
            row["label"],
            row["artist"],
            row["style"],
            era="recent" if row["era"] == "recent" else "",
            collection="original" if row["excerpt"] else "new",
            split=split_of(row),
            is_whole_song=int(row["seconds"]) >= WHOLE_SONG_S,
        )
        for row in rows("full.csv")
        if row["kind"] == "music"
        and (row["split"] == "test" or lead_artist(row["artist"]) not in kept_apart)
    ]


def split_of(row):
    held_out = zlib.crc32(lead_artist(row["artist"]).encode()) % 4 == 0
    return "test" if row["split"] == "test" else "valid" if held_out else "train"


def music(*splits):
    """Return the clips of these splits, or of all, whose genres the bundled models know."""
    named = [clip for clip in clips() if clip.is_music and clip.label not in LEFT_OUT]
    return [clip for clip in named if not splits or clip.split in splits]


def gtzan(*splits):
    return [clip for clip in music(*splits) if clip.collection == "gtzan"]


def whole_songs(*, dev):
    """Return the paths of the `test` songs or, with `dev`, of the `dev` songs and Jamendo's."""
    recent = [row for row in rows("recent-songs.csv") if (row["split"] == "dev") == dev]
    return [folder() / row["path"] for row in recent + rows("songs.csv") * dev]


def full_songs(split):
    """Return the whole songs of `dev` or `test` among the full recordings."""
    return [c for c in clips() if c.is_whole_song and (c.split == "test") == (split == "test")]


def dataset(recipe, some):
    """Return the recipe's dataset of these clips, and the clips in the dataset's order."""

    def refuse(problem):
        if problem:
            raise problem

    data = load_dataset(some, recipe.families, recipe.conditions, refuse)
    by_path = {clip.path: clip for clip in some}
    return data, np.array([by_path[path] for path in data.paths])


def table(header, body):
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *body):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
