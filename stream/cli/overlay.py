"""`genrestream overlay`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from typer import Option

from .. import defaults
from ..common.files import replacing
from ..web.pages import FIELDS, LAYOUTS, overlay_file
from .daemon_control import Host, Port, daemon_url
from .options import given, overlay_destination

Colour = Annotated[str | None, Option(metavar="HEX", help="A colour, such as ffcc00 or 00000099.")]


def overlay(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML to write.")],
    host: Host = defaults.HOST,
    port: Port = None,
    source: Annotated[str | None, Option(help="Its name.  [default: the first]")] = None,
    layout: Annotated[str | None, Option(help=f"One of {', '.join(LAYOUTS)}.")] = None,
    position: Annotated[
        str | None, Option(help="Such as top-right.  [default: bottom-left]")
    ] = None,
    size: Annotated[str | None, Option(metavar="PX", help="Of the genre, in pixels.")] = None,
    fields: Annotated[str | None, Option(help=f"Any of {','.join(FIELDS)}.")] = None,
    text: Colour = None,
    accent: Colour = None,
    background: Colour = None,
) -> None:
    """Write the overlay as one file, for OBS. It connects whenever `listen` runs."""
    from ..service.tokens import stored_token, token_path

    destination, daemon = overlay_destination(output), daemon_url(host, port)
    options = given(layout=layout, position=position, size=size, fields=fields)
    options |= given(text=text, accent=accent, background=background)
    query = urlencode(given(source=source, token=stored_token(token_path())))
    page = overlay_file(f"{daemon}/overlay?{query}", options)
    with replacing(destination, mode=0o600) as file:
        file.write(page.encode())
    print(f"Wrote {output}. Add it to OBS as a local file. Whoever has it can read the history.")
