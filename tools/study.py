"""A model and a gate that have heard nothing of the clips that they are scored on."""

from functools import cache, cached_property

import gate
import joblib
import material
import numpy as np
from genrestream import Tagger
from genrestream.audio.decoding import read_file
from genrestream.tagging import classify
from genrestream.tagging.analysis import Analysis
from genrestream.tagging.whole_file import TooShortError
from genrestream.training.grouping import group_tracks, lead_artist
from replay import replay


class Study:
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
        # Every choice is made on this part: no artist or recording of `test` or of a song is in it.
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
        """Return which of the `dev` tracks share no artist or recording with those."""
        return ~np.isin(self._dev_groups, self._dev_groups[dev_tracks])

    @cached_property
    def listener(self):
        splits = ("train",) if self.dev else ("train", "valid")
        others = [clip for clip in material.clips() if not clip.is_music and clip.split in splits]
        return Listener(
            self.recipe.train(self.data), trained_gate(frozenset([*self.known, *others]))
        )

    def songs(self):
        """Each one's genre and audio."""
        rows = material.rows("recent-songs.csv")
        rows = [row for row in rows if row["split"] == ("dev" if self.dev else "test")]
        return [(row["label"], read_file(material.folder() / row["path"])) for row in rows]


@cache
def trained_gate(clips):
    """The studies of several recipes share one."""
    return gate.train([clip for clip in material.clips() if clip in clips])


class Listener:
    """Small enough to send to other processes."""

    def __init__(self, model, shared_gate):
        self.model, self.gate = model, shared_gate

    def answer(self, samples):
        try:
            return classify([samples], Analysis(self.model, self.gate))
        except TooShortError:  # it took a short sound for music
            return classify([np.tile(samples, 8)], Analysis(self.model, self.gate))

    def live(self, samples):
        """Predictions and segments."""
        return replay(Tagger(self.model, gate=self.gate), samples)


def each(function, items):
    """Map on every core; each item gets a random generator of its own."""
    call = joblib.delayed(function)
    return joblib.Parallel(-1)(call(x, np.random.default_rng(i)) for i, x in enumerate(items))


def percent(flags):
    return f"{100 * np.mean(flags):.1f}% of {len(flags)}"
