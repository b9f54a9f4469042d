"""Measures tempo on GTZAN's annotated clips, beside librosa's."""

import joblib
import librosa
import material
import numpy as np
from genrestream.audio import SAMPLE_RATE_HZ
from genrestream.descriptors import Extractor
from genrestream.descriptors.families.rhythm import Rhythm
from genrestream.descriptors.tempo import find_tempo


def estimates(clip):
    """Return a clip's tempo according to genrestream (NaN if none) and to librosa."""
    samples, extractor = clip.read(), Extractor([Rhythm])
    list(extractor.sounding_steps([samples]))
    ours = find_tempo(extractor.texture.sums(Rhythm), extractor.texture.steps)
    upsampled = librosa.resample(samples, orig_sr=SAMPLE_RATE_HZ, target_sr=22_050)
    return ours.bpm if ours else np.nan, librosa.feature.tempo(y=upsampled)[0]


def shares(ratios):
    """Return the shares of the ratios that are right, right but for a factor of 2 or 3, and NaN."""
    near = np.abs(ratios[:, None] / [1, 2, 3, 1 / 2, 1 / 3] - 1) < 0.04
    return [f"{s.mean():.1%}" for s in (near[:, 0], near.any(axis=1), np.isnan(ratios))]


if __name__ == "__main__":
    clips = [clip for clip in material.gtzan() if clip.bpm]
    found = np.array(joblib.Parallel(-1)(joblib.delayed(estimates)(clip) for clip in clips))
    ratios = found / np.array([[clip.bpm] for clip in clips])
    material.table(
        (f"{len(clips)} clips", "Within 4%", "Also ½, 2, ⅓, 3", "No answer"),
        [("genrestream", *shares(ratios[:, 0])), ("librosa", *shares(ratios[:, 1]))],
    )
