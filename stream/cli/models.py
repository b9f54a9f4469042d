"""The commands `genrestream models` and `genrestream models get`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from ..errors import GenrestreamError
from .console import print_table

if TYPE_CHECKING:
    from ..encoders import Encoder

_FROM_HELP = "Use this file instead of a download: musicnn's wheel, or Whisper's model.safetensors."

models = Typer(rich_markup_mode=None)


@models.callback(invoke_without_command=True)
def show(context: Context) -> None:
    """List the bundled models, or download their weights.

    Without a command, this lists the models and shows which are ready to use.

    \b
    Examples:
      genrestream models
      genrestream models get default
    """
    if context.invoked_subcommand:
        return
    from ..model.catalogue import BUNDLED, required_encoders, resolve_default

    def readiness(name: str) -> str:
        if not all(map(_is_usable, required_encoders(model := resolve_default(name)))):
            return f"after `genrestream models get {model}`"
        return f"as `{model}`" if name == "default" else "yes"

    rows = ((name, readiness(name), use) for name, use in BUNDLED.items())
    print_table(("model", "ready", "good for"), rows)


@models.command()
def get(
    name: Annotated[str, Argument(metavar="MODEL", help="Choose default, deep or neural.")],
    files: Annotated[list[Path] | None, Option("--from", metavar="FILE", help=_FROM_HELP)] = None,
) -> None:
    """Download the weights that a model needs.

    The download is 240 MB for `default` or `deep`, and 29 MB for `neural`.
    """
    from ..encoders import ENCODERS, weights
    from ..model.catalogue import BEST_DEFAULT, DEFAULT_MODELS
    from .downloads import download, installed_message

    if not (encoders := DEFAULT_MODELS.get(BEST_DEFAULT if name == "default" else name)):
        raise GenrestreamError(
            f"there is nothing to get for {name!r}: only default, deep and neural need weights"
        )
    folder = weights.weights_path(encoders[0]).parent
    by_suffix = {Path(encoder.source.file_name).suffix: encoder for encoder in ENCODERS.values()}
    for file in files or ():
        if file.suffix == ".onnx":
            raise GenrestreamError(f"{file.name} is converted already: copy it into {folder}")
        weights.install(encoder := by_suffix.get(file.suffix, encoders[0]), file)
        print(installed_message(encoder))
    # The weights of `neural` are small, and fetching them again replaces an older conversion.
    missing = [e for e in encoders if (name == "neural" and not files) or not _is_usable(e)]
    if files and missing:
        print(f"`{name}` also needs {' and '.join(e.source.file_name for e in missing)}.")
    elif not (files or missing):
        print(f"The weights of `{name}` are already in {folder}.")
    else:
        for encoder in missing:
            download(encoder)


def _is_usable(encoder: "Encoder") -> bool:
    """Return whether the encoder's weights are installed and can be loaded."""
    from ..encoders.runner import shared_runner

    try:
        shared_runner(encoder)
    except GenrestreamError:
        return False
    return True
