"""Stations whose segments are tones, so that a test can tell which of them were heard."""

import asyncio
from contextlib import suppress
from functools import cache
from io import BytesIO
from itertools import count, groupby

import av
import numpy as np
from genrestream import GenrestreamError
from genrestream.sources.inlet import EncodedAudio, Inlet
from genrestream.sources.kinds import make_source
from genrestream.sources.source import SourceSettings

from tests.servers import reply
from tests.support import RATE, sine

PART_S = 0.512  # eight frames of AAC
STEP_HZ = 100


@cache
def tone(number, bit_rate=32_000, seconds=PART_S):
    """ADTS frames, without the encoder's first one, which is silent."""
    with av.open(BytesIO(), "w", "adts") as container:
        stream = container.add_stream("aac", RATE, layout="mono", bit_rate=bit_rate)
        samples = sine(STEP_HZ * (number + 2), seconds)[None]
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.sample_rate = RATE
        packets = [bytes(packet) for packet in (*stream.encode(frame), *stream.encode())][1:]
    return b"".join((0xFFF16040_001FFC | (7 + len(p)) << 13).to_bytes(7) + p for p in packets)


def tones_in(samples):
    """The number of each tone in turn, as often as it would fill a segment."""
    frames = samples[: len(samples) // 1024 * 1024].reshape(-1, 1024)
    numbers = np.abs(np.fft.rfft(frames)).argmax(1) * RATE / 1024 / STEP_HZ - 2
    runs = groupby(numbers.round().astype(int).tolist())
    return [number for number, run in runs for _ in range(round(len([*run]) / 8))]


class Playlist:
    """An HLS playlist or a DASH manifest. The URLs of its segments get a new token at each load."""

    def __init__(self, station, folder="", *, kind="hls", bit_rate=32_000, seconds=PART_S):
        vars(self).update(locals())
        self.tokens, self.upcoming = count(), []
        self.url = station.add(f"{folder}/list", self.answer)

    def show(self, tones, first=None, *, names=None, ended=False):
        """By default, a tone's number is also its sequence number and its name."""
        self.first, self.ended = tones[0] if first is None else first, ended
        self.names = names or range(self.first, self.first + len(tones))
        for name, number in zip(self.names, tones, strict=True):
            audio = tone(number, self.bit_rate, self.seconds)
            self.station.add(f"{self.folder}/{name}", reply(audio))
        return self

    def then(self, *arguments, **options):
        """Show this after one more load."""
        self.upcoming.append((arguments, options))
        return self

    def answer(self, request):
        links = [f"{name}?token={next(self.tokens)}" for name in self.names]
        text = self.hls(links) if self.kind == "hls" else self.dash(links)
        if self.upcoming:
            arguments, options = self.upcoming.pop(0)
            self.show(*arguments, **options)
        reply(text)(request)

    def hls(self, links):
        head = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{self.first}\n"
        parts = "".join(f"#EXTINF:{self.seconds},\n{link}\n" for link in links)
        return head + parts + "#EXT-X-ENDLIST\n" * self.ended

    def dash(self, links):
        length, kind = round(1000 * self.seconds), "static" if self.ended else "dynamic"
        return f"""<MPD type="{kind}" availabilityStartTime="2020-01-01T00:00:00Z"><Period>
        <AdaptationSet contentType="audio"><Representation><SegmentList timescale="1000">
        <SegmentTimeline><S t="{self.first * length}" d="{length}" r="{len(links) - 1}"/>
        </SegmentTimeline>{"".join(f'<SegmentURL media="{link}"/>' for link in links)}
        </SegmentList></Representation></AdaptationSet></Period></MPD>"""


class Listener:
    """One source, which connects again and again as in a worker."""

    def __init__(self, url):
        self.source = make_source(SourceSettings(url))
        self.gaps, self.error = [], None

    def connect(self, expected=0, at_most=None):
        """The tones heard until the station ends or, after the `expected` number, falls silent."""
        return asyncio.run(self._connect(expected, at_most))[:at_most]

    async def _connect(self, expected, at_most):
        sound, arrived = [np.zeros(0)], asyncio.Event()

        def take():
            for item in inlet.take():
                sound.extend(
                    item.decoder.decode(item.data) if isinstance(item, EncodedAudio) else [item]
                )
            arrived.set()

        inlet = Inlet(take, may_drop=False)
        inlet.on_gap = lambda seconds, reason: self.gaps.append(seconds)
        playing = asyncio.create_task(self.source.run(inlet))
        playing.add_done_callback(lambda _: arrived.set())
        with suppress(TimeoutError):
            while not playing.done():
                heard = len(tones_in(np.concatenate(sound)))
                if at_most and heard >= at_most:
                    break
                await asyncio.wait_for(arrived.wait(), 20 if heard < expected else 1.5)
                arrived.clear()
        playing.cancel()
        (self.error,) = await asyncio.gather(playing, return_exceptions=True)
        assert isinstance(self.error, GenrestreamError | asyncio.CancelledError | None)
        return tones_in(np.concatenate(sound))
