"""Runs a coverage-guided fuzzer on one of the parsers of what stations send. It needs `atheris`.

    python tools/fuzz.py icy|titles|mpeg|ogg|playlists [SECONDS]

An input that raises anything but GenrestreamError, or takes over 2 s or 1 GB, is saved to a file.
"""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import genrestream.audio.conversion  # noqa: F401  (its kernels cannot be instrumented)

with atheris.instrument_imports(
    include=["genrestream.sources.radio", "genrestream.audio.bitstreams", "m3u8"]
):
    from genrestream import GenrestreamError
    from genrestream.audio import bitstreams
    from genrestream.sources.inlet import Title
    from genrestream.sources.radio import dash, decoders, playlists, titles
    from genrestream.sources.radio.decoders import MpegDecoder, OggDecoder

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tests.servers import with_titles
from tests.sources import samples

BASE = "http://127.0.0.1/a/b"


def pieces(data):
    """Split the data into pieces, as a network would. Its first byte sets their size."""
    size = 1 + 7 * sum(data[:1])
    return [data[at : at + size] for at in range(1, len(data), size)]


def check_title(title):
    """Assert that a title is one line of limited length."""
    assert title is None or title.text is None or len(title.text.splitlines()) == 1
    assert title is None or len((title.text or "").encode()) <= 2_000


def fuzz_icy(data):
    splitter = titles.IcySplitter(4, (None, "cp1251", "shift_jis")[len(data) % 3])
    for part in (part for piece in pieces(data) for part in splitter.split(piece)):
        if isinstance(part, Title):
            check_title(part)


def fuzz_titles(data):
    for charset in (None, "cp1251", "shift_jis"):
        check_title(titles.clean_title(data.decode(errors="replace"), charset))
    packed = (tag for _, tag in decoders._without_tags(data)[1])
    for tag in (data, *decoders._event_boxes(data), *packed):
        check_title(titles.id3_title(tag))


def decoder_target(kind):
    """Return a fuzz target for a class of decoder."""

    def decode(data):
        decoder = kind()
        with suppress(GenrestreamError):
            for piece in pieces(data):
                list(decoder.decode(piece))

    return decode


def fuzz_playlists(data):
    text = data.decode(errors="replace")
    playlists.is_text(data, whole=True)
    for read in (playlists.entries, playlists.variants, dash.whole_files):
        with suppress(GenrestreamError):
            assert all(url.startswith(("http:", "https:")) for url in read(text, BASE))
    for parse in (playlists.parse_hls, dash.parse):
        with suppress(GenrestreamError):
            assert all(0 < part.seconds <= 120 for part in parse(text, BASE, 2e9).parts)


def tones(*forms):
    """Return a short tone, encoded with each of these sets of FFmpeg options."""
    command = "ffmpeg -v error -f lavfi -i sine=d=0.2 -metadata title=a {} -"
    return [b"\x20" + subprocess.check_output(command.format(form).split()) for form in forms]


def seeds(name):
    """Return valid inputs from which the fuzzer of this name starts."""
    texts = [text.encode() for text in samples.TITLES]
    return {
        "icy": lambda: [
            b"\0" + with_titles(b"abcd", 4, {0: block}) for block in samples.ICY_BLOCKS
        ],
        "titles": lambda: [*texts, samples.id3("A", "B"), samples.emsg(samples.id3("A", "B"))],
        "mpeg": lambda: tones("-b:a 32k -f mp3", "-b:a 32k -f adts", "-c:a aac -f latm", "-f mp2"),
        "ogg": lambda: tones(
            *(f"-c:a {c} -f ogg" for c in ("libopus", "libvorbis", "flac", "speex"))
        ),
        "playlists": lambda: [text.encode() for text in samples.PLAYLISTS],
    }[name]()


if __name__ == "__main__":
    name, seconds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 600
    targets = {"icy": fuzz_icy, "titles": fuzz_titles, "playlists": fuzz_playlists}
    targets |= {"mpeg": decoder_target(MpegDecoder), "ogg": decoder_target(OggDecoder)}
    bitstreams._is_intact = lambda page: True  # skip Ogg checksums, which mutations break
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds(name)):
            Path(folder, str(number)).write_bytes(seed)
        limits = (
            f"-max_total_time={seconds}",
            "-timeout=2",
            "-rss_limit_mb=1000",
            "-max_len=16000",
        )
        atheris.Setup([sys.argv[0], *limits, folder], targets[name])
        atheris.Fuzz()
