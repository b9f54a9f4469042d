"""`genrestream models` and `genrestream models get`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..encoders import ENCODERS, Encoder, weights
from ..encoders.runner import shared_runner
from ..errors import GenrestreamError
from ..manifold.catalogue import BEST, BUNDLED, DEFAULTS, required_encoders, resolved
from .console import print_table
from .fetching import fetch, installed

models = typer.Typer(rich_markup_mode=None)


@models.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """List the bundled models, or get what one needs."""
    if not context.invoked_subcommand:
        rows = ((name, _readiness(name), use) for name, use in BUNDLED.items())
        print_table(("model", "ready", "good for"), rows)


@models.command()
def get(
    name: Annotated[str, Argument(metavar="MODEL", help="default, deep or neural.")],
    files: Annotated[
        list[Path] | None,
        Option(
            "--from",
            metavar="FILE",
            help="musicnn's wheel or Whisper's model.safetensors, if you have it already.",
        ),
    ] = None,
) -> None:
    """Download the weights that a model needs: 29 MB for `neural`, and 240 MB for `deep`."""
    if not (encoders := DEFAULTS.get(BEST if name == "default" else name)):
        raise GenrestreamError(
            f"there is nothing to get for {name!r}: only default, deep and neural need weights"
        )
    by_suffix = {Path(encoder.source.file_name).suffix: encoder for encoder in ENCODERS.values()}
    for file in files or ():
        if file.suffix == ".onnx":
            folder = weights.weights_path(encoders[0]).parent
            raise GenrestreamError(f"{file.name} is converted already: copy it into {folder}")
        weights.install(encoder := by_suffix.get(file.suffix, encoders[0]), file)
        print(installed(encoder))
    # The weights of `neural` are small, and fetching them again replaces an older conversion.
    missing = [e for e in encoders if (name == "neural" and not files) or not _is_usable(e)]
    if files and missing:
        print(f"`{name}` also needs {' and '.join(e.source.file_name for e in missing)}.")
    elif not (files or missing):
        print(f"The weights of `{name}` are already in {weights.weights_path(encoders[0]).parent}.")
    else:
        for encoder in missing:
            fetch(encoder)


def _readiness(name: str) -> str:
    if not all(map(_is_usable, required_encoders(model := resolved(name)))):
        return f"after `genrestream models get {model}`"
    return f"as `{model}`" if name == "default" else "yes"


def _is_usable(encoder: Encoder) -> bool:
    try:
        shared_runner(encoder)
    except GenrestreamError:
        return False
    return True
