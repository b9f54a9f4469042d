"""Splits the corpus into clips to train on and clips to score, with no artist in both."""

import joblib
import material
import numpy as np
from genrestream.audio.decoding import read_file
from genrestream.training.grouping import group_tracks, lead_artist


class Study:
    """One recipe's training data, and the clips to score it on: `valid` if `dev`, else `test`.

    Attributes:
        data, known: The dataset to train on, and its clips.
        dev_data, dev_clips: All the music that may be used for design choices, and its clips.
        music, full, wide, gtzan, talk: The held-out clips to score, by sort.
    """

    def __init__(self, recipe, *, dev):
        self.recipe, self.dev = recipe, dev
        self.split = "valid" if dev else "test"
        self.held_out = [clip for clip in material.clips() if clip.split == self.split]
        everything, clips = material.dataset(recipe, material.music())
        groups, _ = group_tracks(everything.labels, everything.artists, everything.recordings)
        singers = [lead_artist(row["artist"]) for row in material.rows("recent-songs.csv")]

        def apart_from(tracks):
            return ~np.isin(groups, groups[tracks])

        splits = np.array([clip.split for clip in clips])
        # Design choices use only this part, which shares no artist or recording with `test` or a
        # song.
        usable = apart_from((splits == "test") | np.isin(everything.artists, singers))
        self.dev_data, self.dev_clips = everything.subset(usable), clips[usable]
        self._dev_groups = groups[usable]
        known = usable & apart_from(splits == self.split)
        self.data, self.known = everything.subset(known), clips[known]
        scored = clips[(splits == self.split) & (usable | (not dev))]
        self.music = [clip for clip in scored if not clip.is_full]
        self.full = [clip for clip in scored if clip.is_full]
        self.full += [c for c in self.held_out if c.is_full and c.label in material.LEFT_OUT]
        self.wide = [clip for clip in self.music if clip.is_wide]
        self.wide += [c for c in self.held_out if c.is_wide and c.label in material.LEFT_OUT]
        self.gtzan = [clip for clip in self.music if clip.collection == "gtzan"]
        self.talk = [clip for clip in self.held_out if clip.label == "speech"]
        self.other_talk = [c for c in material.clips() if (c.label, c.split) == ("speech", "train")]

    def apart_from(self, dev_tracks):
        """Return a mask of the `dev` tracks that share no artist or recording with `dev_tracks`."""
        return ~np.isin(self._dev_groups, self._dev_groups[dev_tracks])

    def songs(self):
        """Return the genre and the audio of each whole song to score."""
        rows = material.rows("recent-songs.csv")
        rows = [row for row in rows if row["split"] == ("dev" if self.dev else "test")]
        return [(row["label"], read_file(material.folder() / row["path"])) for row in rows]


def each(function, items):
    """Return `function(item, rng)` for each item, using every core and a seeded `rng` per item."""
    call = joblib.delayed(function)
    return joblib.Parallel(-1)(call(x, np.random.default_rng(i)) for i, x in enumerate(items))


def percent(flags):
    return f"{100 * np.mean(flags):.1f}% of {len(flags)}"
