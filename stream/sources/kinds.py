"""Lists every kind of source, and chooses the one for an input."""

from ..errors import GenrestreamError
from .demo import Demo
from .files import File, Pipe
from .microphone import Microphone
from .push import Push
from .radio import Radio
from .source import Source, SourceSettings
from .studio import Studio

# `File` accepts almost any text, so it stays last.
KINDS: tuple[type[Source], ...] = (Microphone, Radio, Studio, Pipe, Push, Demo, File)


def make_source(settings: SourceSettings) -> Source:
    """Create a source of the first kind in `KINDS` that accepts the input. Nothing is opened.

    Raises GenrestreamError if no kind accepts the input, or if the settings are invalid.
    """
    for kind in KINDS:
        if kind.accepts(settings.input):
            return kind(settings)
    raise GenrestreamError(
        "expected mic, mic:DEVICE, push, a URL (http, https, rtsp, srt, udp or rtp), a file, or -"
    )
