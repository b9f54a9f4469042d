"""`genrestream devices`."""

from ..errors import GenrestreamError
from ..sources.devices import ask
from . import options
from .console import print_json, print_table


def devices(json: options.Json = False) -> None:
    """List the sound inputs, for `listen mic:NAME`."""
    found = ask("list")["devices"]
    if json:
        return print_json(found)
    if not found:
        raise GenrestreamError("there are no input devices: plug one in, or try `genrestream demo`")
    return print_table(
        ("name", "channels", "rate", "system", ""),
        (
            (d["name"], d["channels"], d["rate"], d["system"], "default" * d["default"])
            for d in found
        ),
    )
