"""The command `genrestream overlay`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

from typer import Option

from .. import defaults
from ..common.files import atomic_write
from ..web.pages import FIELDS, LAYOUTS, overlay_file
from .daemon_control import Host, Port, daemon_url
from .destinations import check_overlay_path
from .options import without_none

_POSITION_HELP = "Choose top or bottom, and left, center or right. Default: bottom-left."
_SOURCE_HELP = "Show this source. Default: the first."
_LAYOUT_HELP = f"Choose a layout: {', '.join(LAYOUTS)}."
_FIELDS_HELP = f"Show only these fields. Choose from {','.join(FIELDS)}."


def overlay(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Write the page here.")],
    host: Host = defaults.HOST,
    port: Port = None,
    source: Annotated[str | None, Option(metavar="NAME", help=_SOURCE_HELP)] = None,
    layout: Annotated[str | None, Option(metavar="NAME", help=_LAYOUT_HELP)] = None,
    position: Annotated[str | None, Option(metavar="PLACE", help=_POSITION_HELP)] = None,
    size: Annotated[
        str | None, Option(metavar="PX", help="Set the genre's size in pixels.")
    ] = None,
    fields: Annotated[str | None, Option(metavar="LIST", help=_FIELDS_HELP)] = None,
    text: Annotated[str | None, Option(metavar="HEX", help="Set the text colour.")] = None,
    accent: Annotated[str | None, Option(metavar="HEX", help="Set the accent colour.")] = None,
    background: Annotated[str | None, Option(metavar="HEX", help="Set the background.")] = None,
) -> None:
    """Write an HTML file that shows the genre in OBS.

    Add the file to OBS as a browser source. It shows the genre whenever `genrestream listen` is
    running. Write a colour as ffcc00, or with two more digits for its opacity, as in 00000099.

    \b
    Example:
      genrestream overlay -o overlay.html --position top-right
    """
    from ..service.tokens import read_or_create_token, token_path

    check_overlay_path(output)
    daemon = daemon_url(host, port)
    options = without_none(layout=layout, position=position, size=size, fields=fields)
    options |= without_none(text=text, accent=accent, background=background)
    query = urlencode(without_none(source=source, token=read_or_create_token(token_path())))
    page = overlay_file(f"{daemon}/overlay?{query}", options)
    with atomic_write(output, mode=0o600) as file:
        file.write(page.encode())
    print(f"Wrote {output}. Add it to OBS as a local file. Whoever has it can read the history.")
