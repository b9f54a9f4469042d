"""What studios and encoders send, here from FFmpeg."""

import socket
import threading
from contextlib import suppress

import psutil
import pytest
from genrestream import GenrestreamError
from genrestream.service.config import Overrides, load_config

from tests.servers import running
from tests.sources.tuning import tune_in
from tests.support import free_port, program


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("udp://{}", "-c:a aac -f mpegts udp://{}?pkt_size=1316"),
        ("rtp://{}", "-c:a mp2 -ar 48000 -f rtp rtp://{}"),
        (
            "srt://{}?passphrase=it's-a-secret",
            "-f mpegts srt://{}?mode=listener&passphrase=it's-a-secret",
        ),
    ],
    ids=lambda text: text[:3],
)
def test_an_encoder_plays_and_its_secret_stays_out_of_ps(listen, beat_wav, tmp_path, ours, theirs):
    place = f"127.0.0.1:{free_port()}"
    source = ("-re", "-stream_loop", -1, "-i", beat_wav)
    with running(program("ffmpeg"), *source, *theirs.format(place).split()):
        daemon = listen("studio=env:URL", env={"URL": ours.format(place)})
        daemon.expect(source="studio", state="music")
        helpers = psutil.Process(daemon.process.pid).children(recursive=True)
        assert not any("secret" in " ".join(helper.cmdline()) for helper in helpers)


def test_an_rtsp_server_plays(beat_wav):
    """Ours answers the four requests, and passes on FFmpeg's packets within the connection."""
    sdp = "v=0\r\nm=audio 0 RTP/AVP 14\r\na=control:sound\r\n"

    def serve():
        with suppress(OSError), server.accept()[0] as client, client.makefile("r") as requests:
            verb = None
            while verb != "PLAY":
                first, *lines = iter(lambda: requests.readline().strip(), "")
                verb, number = first.split()[0], next(x for x in lines if x.startswith("CSeq"))
                body, transport = sdp * (verb == "DESCRIBE"), "RTP/AVP/TCP;interleaved=0-1"
                head = f"{number}\r\nSession: 1\r\nTransport: {transport}"
                head += f"\r\nContent-Length: {len(body)}"
                client.sendall(f"RTSP/1.0 200 OK\r\n{head}\r\n\r\n{body}".encode())
            while packet := packets.recv(2_000):
                client.sendall(b"$\0" + len(packet).to_bytes(2) + packet)

    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(type=socket.SOCK_DGRAM) as packets,
    ):
        packets.bind(("127.0.0.1", 0))
        threading.Thread(target=serve, daemon=True).start()
        rtp = (
            "-c:a",
            "mp2",
            "-ar",
            48_000,
            "-f",
            "rtp",
            f"rtp://127.0.0.1:{packets.getsockname()[1]}",
        )
        with running(program("ffmpeg"), "-re", "-i", beat_wav, *rtp):
            assert tune_in(f"rtsp://127.0.0.1:{server.getsockname()[1]}/live") == []


def test_only_the_user_can_name_one_and_silence_is_explained():
    with pytest.raises(GenrestreamError, match="http or https"):
        load_config(None, Overrides()).parse_added_source("a", {"input": "udp://127.0.0.1:9"})
    with pytest.raises(GenrestreamError, match="nothing is being sent"):
        tune_in(f"udp://127.0.0.1:{free_port()}", stall_s=1)
