"""Every kind of source."""

from ..errors import GenrestreamError
from .demo import Demo
from .files import File, Pipe
from .microphone import Microphone
from .push import Push
from .radio import Radio
from .source import Source, SourceSettings
from .studio import Studio

KINDS: tuple[type[Source], ...] = (Microphone, Radio, Studio, Pipe, Push, Demo, File)


def make_source(settings: SourceSettings) -> Source:
    for kind in KINDS:
        if kind.accepts(settings.input):
            return kind(settings)
    raise GenrestreamError(
        "expected mic, mic:DEVICE, push, a URL (http, https, rtsp, srt, udp or rtp), a file, or -"
    )
