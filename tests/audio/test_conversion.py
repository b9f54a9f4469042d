import numpy as np
import psutil
import pytest
from genrestream import GenrestreamError
from genrestream.audio.conversion import Converter
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, hiss, in_blocks, silence, sine

block_sizes = st.lists(st.integers(1, 20_000), min_size=1, max_size=5).filter(
    lambda s: sum(s) > 200
)


@given(block_sizes, st.sampled_from([8_000, 16_000, 44_100, 96_000]))
def test_block_size_changes_nothing(sizes, rate):
    stereo = np.column_stack([hiss(3), -hiss(3) + 0.3 * hiss(3, seed=1)]) + 0.2
    converter = Converter(rate)
    pieces = np.concatenate([converter.convert(block) for block in in_blocks(stereo, sizes)])
    np.testing.assert_allclose(pieces, Converter(rate).convert(stereo), atol=1e-6)


@pytest.mark.parametrize("rate", [8_000, 22_050, 48_000, 96_000])
def test_a_tone_keeps_its_pitch_level_and_length(rate):
    converter = Converter(rate)
    mono = np.concatenate([converter.convert(sine(1000, 2, rate)), converter.drain()])
    assert len(mono) == 2 * RATE
    assert np.abs(np.fft.rfft(mono)).argmax() == 2000
    assert mono.std() == pytest.approx(0.3 / 2**0.5, rel=0.01)


def test_converters_start_no_threads():
    before = psutil.Process().num_threads()
    converters = [Converter(44_100) for _ in range(20)]
    assert all(len(converter.convert(hiss(1))) for converter in converters)
    assert psutil.Process().num_threads() <= before


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1, 1, 1, 1), (1, -1, 1, -1)])
def test_inverted_channels_do_not_cancel(signs):
    mono = Converter(RATE).convert(np.outer(hiss(2), signs))
    np.testing.assert_allclose(np.abs(mono[RATE:]), np.abs(hiss(2)[RATE:]), atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("offsets", [(0.01, 0.01), (0.4, 0.4), (0.05, -0.05)])
@pytest.mark.parametrize("lead_in_s", [0, 0.5])
def test_a_constant_offset_has_no_say_in_polarity(sign, offsets, lead_in_s):
    faint = np.concatenate([silence(lead_in_s), hiss(2) / 20])
    mono = Converter(RATE).convert(np.outer(faint, (1, sign)) + offsets)
    assert mono[-RATE:].std() == pytest.approx(faint[-RATE:].std(), rel=1e-3)


def test_an_offset_alone_stays_constant():
    assert np.ptp(Converter(RATE).convert(np.full((RATE, 2), (0.3, -0.1)))) == 0


def test_unrelated_channels_are_averaged():
    left, right = hiss(5), hiss(5, seed=1)
    mono = Converter(RATE).convert(np.column_stack([left, right]))
    np.testing.assert_allclose(mono, (left + right) / 2, atol=1e-6)


@pytest.mark.parametrize(
    "half", [np.int16(2**14), np.int32(2**30), np.uint8(192), np.float64(0.5), np.float16(0.5)]
)
def test_every_sample_type_has_its_own_full_scale(half):
    assert Converter(RATE).convert(np.full(4, half)).tolist() == [0.5] * 4


def test_impossible_samples_become_zero():
    samples = np.array([np.nan, np.inf, -np.inf, 1e30, 1e300, 0.25])
    assert Converter(RATE).convert(samples).tolist() == [0, 0, 0, 0, 0, 0.25]


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (np.zeros((2, 1000)), "transpose"),
        (np.zeros((2, 2, 2)), "frames, channels"),
        (b"bytes", "floats or integers"),
        ([1, 2, 3], "int16"),
    ],
)
def test_unusable_samples_are_explained(samples, words):
    with pytest.raises(GenrestreamError, match=words):
        Converter(RATE).convert(samples)
