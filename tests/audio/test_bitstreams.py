"""Ogg in files, in pipes and at URLs."""

import asyncio
import os
import threading
from io import BytesIO

import av
import numpy as np
import pytest
from genrestream.audio.decoding import decode_container, read_file
from genrestream.sources.inlet import decode_stream

from tests.support import RATE, encoded, in_blocks

SURROUND = "-af pan=5.1|FL=.6*c0|FR=.5*c0|FC=.4*c0|LFE=c0|BL=.3*c0|BR=.2*c0"
LINKS = {
    "quality 3": "-ar 44100 -ac 2 -c:a libvorbis -q:a 3",
    "quality 4": "-ar 44100 -ac 2 -c:a libvorbis -q:a 4",
    "22 kHz": "-ar 22050 -c:a libvorbis",
    "vorbis 5.1": f"-ar 48000 {SURROUND} -c:a libvorbis",
    "opus": "-c:a libopus",
    "opus 5.1": f"{SURROUND} -c:a libopus",
    "flac": "-c:a flac",
    "speex": "-c:a libspeex",
    "video and two tracks": "-f lavfi -i color=size=32x32 -f lavfi -i sine -map 1 -map 0 -map 2 "
    "-c:v libtheora -c:a libvorbis",
}


@pytest.fixture(scope="module")
def links(beat_wav):
    return {name: encoded(beat_wav, f"{options} -t 3 -f ogg") for name, options in LINKS.items()}


def by_ffmpeg(data):
    with av.open(BytesIO(data)) as container:
        return np.concatenate(list(decode_container(container)))


def from_a_file(data, folder):
    (folder / "a.ogg").write_bytes(data)
    return read_file(folder / "a.ogg")


def from_a_named_pipe(data, folder):
    os.mkfifo(folder / "pipe")
    threading.Thread(target=(folder / "pipe").write_bytes, args=[data], daemon=True).start()
    return read_file(folder / "pipe")


def from_a_stream(data, folder):
    """As standard input is read, and a URL that states its length."""
    chunks = filter(None, in_blocks(data, [3, 1_000]))

    async def read():
        return next(chunks, b"")

    async def blocks():
        return [block async for block in decode_stream(read, "not audio")]

    return np.concatenate(asyncio.run(blocks()))


@pytest.mark.parametrize("name", LINKS)
def test_one_link_is_sample_for_sample_what_ffmpeg_plays(links, tmp_path, name):
    np.testing.assert_allclose(
        from_a_file(links[name], tmp_path), by_ffmpeg(links[name]), atol=1e-6
    )


@pytest.mark.parametrize("read", [from_a_file, from_a_named_pipe, from_a_stream])
@pytest.mark.parametrize(
    "names",
    [("quality 3", "quality 4"), ("quality 3", "22 kHz"), ("opus", "opus"), tuple(LINKS)],
    ids=["codebooks", "rate", "pre-skip", "all"],
)
def test_each_link_of_a_chain_sounds_as_it_does_alone(links, tmp_path, read, names):
    chain = read(b"".join(links[name] for name in names), tmp_path)
    alone = np.concatenate([by_ffmpeg(links[name]) for name in names])
    assert len(chain) == pytest.approx(len(alone), abs=len(names))
    assert np.quantile(np.abs(chain[: len(alone)] - alone[: len(chain)]), 0.99) < 1e-3


def test_a_link_that_breaks_off_does_not_take_the_next_with_it(links, tmp_path):
    chain = from_a_file(links["quality 3"][:-2_000] + links["opus"], tmp_path)
    np.testing.assert_allclose(chain[-3 * RATE :], by_ffmpeg(links["opus"]), atol=1e-3)
