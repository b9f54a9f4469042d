"""The configuration: one TOML file, with the command line on top of it."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ..descriptors.tempo import TempoReader
from ..errors import GenrestreamError
from ..manifold.model import BUNDLED
from ..outputs.board import Board
from ..outputs.mqtt import Mqtt, MqttSettings
from ..outputs.osc import Osc, OscSettings
from ..outputs.output import Output
from ..outputs.recorder import HistorySettings, Recorder
from ..outputs.server import ServerSettings
from ..outputs.text_file import TextFile, TextFileSettings
from ..outputs.webhook import Webhook, WebhookSettings
from ..settings import Settings
from ..sources.file import File
from ..sources.kinds import make_source
from ..sources.source import SourceSettings
from ..text import without_secrets

LARGEST_BYTES = 1_000_000
MOST_SOURCES = 1_000
# Names become parts of topics and addresses, and keys of the history.
NAME = re.compile(r"\w[\w .-]{0,63}")
OUTPUTS: dict[str, tuple[type[Settings], Callable[[Any, Board], Output]]] = {
    "history": (HistorySettings, Recorder),
    "webhook": (WebhookSettings, Webhook),
    "mqtt": (MqttSettings, Mqtt),
    "osc": (OscSettings, Osc),
    "text_file": (TextFileSettings, TextFile),
}
TYPE_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}

Table = dict[str, Any]
Kind = TypeVar("Kind", bound=Settings)


class Overrides(NamedTuple):
    """What the command line says, in the file's terms."""

    inputs: tuple[str, ...] = ()  # [NAME=]SOURCE
    defaults: Table = {}  # noqa: RUF012
    server: Table = {}  # noqa: RUF012
    history: Table = {}  # noqa: RUF012
    outputs: tuple[tuple[str, Table], ...] = ()


@dataclass(frozen=True)
class Config:
    server: ServerSettings
    sources: dict[str, SourceSettings]
    outputs: tuple[tuple[str, Settings], ...]  # by their keys in OUTPUTS

    @property
    def history(self) -> HistorySettings | None:
        return next((s for _, s in self.outputs if isinstance(s, HistorySettings)), None)


def load_config(path: Path | None, overrides: Overrides) -> Config:
    """Raises GenrestreamError, naming the key and what was expected there."""
    tables = _read(path) if path else {}
    with _at(path):
        if unknown := tables.keys() - {"defaults", "sources", "server", *OUTPUTS}:
            raise GenrestreamError(
                f"unknown key `{min(unknown)}`: expected one of the tables "
                f"sources, defaults, server, {', '.join(OUTPUTS)}"
            )
        folder = path.parent if path else Path()
        defaults = _table(tables, "defaults")
        _settings(SourceSettings, defaults | {"input": "-"}, "defaults")
        defaults = _anchored(defaults, folder) | overrides.defaults
        sources = {}
        for name, table in _table(tables, "sources").items():
            table = _anchored({"input": table} if isinstance(table, str) else table, folder)
            if not NAME.fullmatch(name):
                raise GenrestreamError(
                    "a key of `sources` is no name: expected up to 64 letters, digits, "
                    "spaces, dots and dashes, with the URL in `input`"
                )
            sources[name] = _source(table, defaults, f"sources.{name}")
        if path and not (sources or overrides.inputs):
            raise GenrestreamError('no sources: add [sources.NAME] with input = "URL"')
        server = _table(tables, "server")
        _settings(ServerSettings, server, "server")
        history = _anchored(_table(tables, "history"), folder)
        _settings(HistorySettings, history, "history")
        outputs = [
            (key, _settings(OUTPUTS[key][0], _anchored(table, folder), key))
            for key, entry in tables.items()
            if key in OUTPUTS and key != "history"
            for table in (entry if isinstance(entry, list) else [entry])
        ]
    for argument in overrides.inputs or (() if path else ("mic",)):
        _add_argument(sources, argument, defaults)
    outputs += [(key, _settings(OUTPUTS[key][0], table, "")) for key, table in overrides.outputs]
    if (recording := _settings(HistorySettings, history | overrides.history, "")).enabled:
        outputs.append(("history", recording))
    with _at(path):
        _check_together(sources, outputs)
    return Config(_settings(ServerSettings, server | overrides.server, ""), sources, tuple(outputs))


def _read(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise GenrestreamError(f"{path} is over {LARGEST_BYTES:,} bytes: is it the right file?")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except RecursionError as error:
        raise GenrestreamError(f"{path} is nested too deeply to be a configuration") from error
    except ValueError as error:
        raise GenrestreamError(
            f"{path} is not valid TOML: {without_secrets(str(error))}; use plain spaces and "
            f"straight quotes, and single ones around text with a backslash"
        ) from error


def _add_argument(sources: dict[str, SourceSettings], argument: str, defaults: Table) -> None:
    name, _, rest = argument.partition("=")
    if rest and NAME.fullmatch(name) and not os.path.exists(argument):
        if name in sources:
            raise GenrestreamError(f"two sources are named {name!r}: give each its own name")
        sources[name] = _source({"input": rest}, defaults, "")
        return
    settings = _source({"input": argument}, defaults, "")
    stem = re.sub(r"[^\w .-]+", "_", make_source(settings).name).strip(" .-")[:62] or "source"
    names = (stem if count == 1 else f"{stem[:59]}-{count}" for count in range(1, len(sources) + 2))
    sources[next(name for name in names if name not in sources)] = settings


def _source(table: object, defaults: Table, key: str) -> SourceSettings:
    settings = _settings(
        SourceSettings, defaults | table if isinstance(table, dict) else table, key
    )
    with _at(key and f"`{key}`"):
        make_source(settings)
        TempoReader(settings.bpm_range)
    return settings


def _check_together(
    sources: dict[str, SourceSettings], outputs: list[tuple[str, Settings]]
) -> None:
    if len(sources) > MOST_SOURCES:
        raise GenrestreamError(f"more than {MOST_SOURCES:,} sources: spread them over daemons")
    if [settings.input for settings in sources.values()].count("-") > 1:
        raise GenrestreamError("only one source can read standard input")
    for key, settings in outputs:
        if (source := getattr(settings, "source", None)) and source not in sources:
            raise GenrestreamError(f"`{key}.source`: expected the name of one of the sources")
        if isinstance(settings, TextFileSettings) and not os.path.isdir(Path(settings.path).parent):
            raise GenrestreamError(f"there is no folder for the text file {settings.path}: make it")


def _anchored(table: Any, folder: Path) -> Any:
    """The table with its paths counted from the configuration file's folder."""
    if not isinstance(table, dict):
        return table

    def is_path(key: str, value: str) -> bool:
        if key == "input":
            return value not in ("-", "mic") and File.accepts(value) and ":" not in value
        return key == "path" or (key == "model" and value not in BUNDLED)

    return table | {
        key: str(folder.absolute() / os.path.expanduser(value))
        for key, value in table.items()
        if isinstance(value, str) and value and is_path(key, value)
    }


def _table(tables: Table, key: str) -> Table:
    if not isinstance(table := tables.get(key, {}), dict):
        raise GenrestreamError(f"`{key}`: expected a table, written [{key}]")
    return table


def _settings(kind: type[Kind], table: object, key: str) -> Kind:
    try:
        with _at(key and f"`{key}`"):
            return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$")
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda m: TYPE_WORDS.get(m[1], m[0]), problem)
        problem = (
            problem.replace("Object contains", "").replace("Object ", "").replace("field", "key")
        )
        if "unknown key" in problem:
            problem += f": expected one of {', '.join(kind.__struct_fields__)}"
        where = (key + field.rstrip("`")).lstrip(".")
        problem = without_secrets(problem.strip())
        raise GenrestreamError(f"`{where}`: {problem[0].lower()}{problem[1:]}") from error


@contextmanager
def _at(place: object) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except GenrestreamError as error:
        if not place:
            raise
        raise GenrestreamError(f"{place}: {error}") from error
