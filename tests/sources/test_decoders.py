"""The decoders of stations' audio."""

from contextlib import suppress
from io import BytesIO

import av
import numpy as np
import pytest
from genrestream import GenrestreamError
from genrestream.audio.decoding import decode_container
from genrestream.sources.inlet import Title
from genrestream.sources.radio.decoders import MpegDecoder, OggDecoder
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, encoded, in_blocks

BARE_MP3 = "-id3v2_version 0 -write_xing 0 -f mp3"

CODECS = {
    "mp3": (MpegDecoder, f"-ar 44100 -q:a 4 {BARE_MP3}"),
    "mpeg-2": (MpegDecoder, f"-ar 22050 -b:a 32k {BARE_MP3}"),
    "mpeg-2.5": (MpegDecoder, f"-ar 12000 {BARE_MP3}"),
    "mp2": (MpegDecoder, "-ar 48000 -f mp2"),
    "aac": (MpegDecoder, "-ar 44100 -ac 2 -f adts"),
    "latm": (MpegDecoder, "-ar 44100 -c:a aac -f latm"),
    "vorbis": (OggDecoder, "-ar 44100 -c:a libvorbis -f ogg"),
    "opus": (OggDecoder, "-c:a libopus -f ogg"),
    "flac": (OggDecoder, "-c:a flac -f ogg"),
}

sizes = st.lists(st.integers(1, 9_000), min_size=1, max_size=4).filter(lambda s: sum(s) > 50)


@pytest.fixture(scope="module")
def streams(beat_wav):
    return {name: encoded(beat_wav, f"-t 3 {options}") for name, (_, options) in CODECS.items()}


def decoded(decoder, *pieces):
    parts = [part for piece in pieces for part in decoder.decode(piece)]
    return np.concatenate([np.zeros(0), *(p for p in parts if not isinstance(p, Title))])


@pytest.mark.parametrize("name", CODECS)
@given(sizes=sizes)
def test_any_cut_of_a_stream_decodes_as_ffmpeg_decodes_the_file(streams, name, sizes):
    ours = decoded(CODECS[name][0](), *in_blocks(streams[name], sizes))
    with av.open(BytesIO(streams[name])) as container:
        theirs = np.concatenate(list(decode_container(container)))
    assert len(ours) == pytest.approx(len(theirs), abs=0.1 * RATE)
    np.testing.assert_allclose(ours[: 2 * RATE], theirs[: 2 * RATE], atol=1e-3)


@pytest.mark.parametrize("name", CODECS)
@given(seed=st.integers(0, 1000))
def test_damage_raises_nothing_but_our_own_error(streams, name, seed):
    data, rng = np.frombuffer(streams[name], np.uint8).copy(), np.random.default_rng(seed)
    data[rng.integers(rng.choice([200, len(data)]), size=5)] = rng.integers(256, size=5)
    with suppress(GenrestreamError):
        assert np.isfinite(decoded(CODECS[name][0](), data.tobytes())).all()


@given(st.integers(0, 1000))
def test_garbage_makes_no_sound_and_the_stream_after_it_does(streams, seed):
    decoder, garbage = MpegDecoder(), np.random.default_rng(seed).bytes(50_000)
    assert len(decoded(decoder, garbage)) == 0
    assert len(decoded(decoder, streams["aac"][777:])) / RATE == pytest.approx(3, abs=0.3)


def test_rate_and_codec_may_change_in_mid_stream(streams):
    audio = decoded(MpegDecoder(), *(streams[name] for name in ("mpeg-2", "mp3", "aac", "mp2")))
    assert len(audio) / RATE == pytest.approx(12, abs=0.4)


def test_only_decoded_frames_tell_the_rate_of_he_aac():
    """FFmpeg cannot encode HE-AAC, so this is a silent frame with an empty SBR extension."""
    bits = "000 0000 01100100 0 00 0 000000 0 0 0 0" + "110 0011 1101" + "0" * 20 + "111"
    bits = bits.replace(" ", "")
    body = int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))
    header = (0xFFF15C40_001FFC | (7 + len(body)) << 13).to_bytes(7)  # says 22,050 Hz
    decoder = MpegDecoder()
    seconds = len(decoded(decoder, (header + body) * 100)) / RATE
    assert decoder._codecs["aac"].sample_rate == 44_100
    assert seconds == pytest.approx(100 * 1024 / 22_050, abs=0.01)
