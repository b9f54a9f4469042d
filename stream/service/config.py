"""Reads and checks the daemon's configuration: a TOML file, overridden by the command line.

`OUTPUTS` lists the kinds of output, and docs/development.md explains how to add one. The supervisor
makes one output for each of its tables in the file, and replaces the output when a reload changes
that table. These names in an output's settings class get special treatment:

- `path` is relative to the configuration file's folder.
- `url` may refer to a secret, as `env:NAME` or `file:PATH`.
- `source` must name a configured source.
- `destination`, a property, gives the output a stored queue: `live_state.outboxes[destination]`.
"""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from .. import defaults
from ..common.calendars import Calendar
from ..common.urls import expand_reference, is_reference, may_hold_a_secret, without_secrets
from ..defaults import Port, Settings, Text
from ..errors import GenrestreamError
from ..model.catalogue import BUNDLED
from ..outputs import Output
from ..outputs.live_state import LiveState
from ..outputs.mqtt import Mqtt, MqttSettings
from ..outputs.notify import Notify, NotifySettings
from ..outputs.osc import Osc, OscSettings
from ..outputs.text_file import TextFile, TextFileSettings
from ..outputs.webhook import Webhook, WebhookSettings
from ..sources.kinds import make_source
from ..sources.radio import Radio
from ..sources.source import SourceSettings
from ..store.history import History, HistorySettings
from ..store.stations import StoredStations
from .tokens import owner_token_path, push_token_path, token_path

# Each kind of output, by the name of its TOML table: its settings class and its Output class.
OUTPUTS: dict[str, tuple[type[Settings], Callable[[Any, LiveState], Output]]] = {
    "webhook": (WebhookSettings, Webhook),
    "mqtt": (MqttSettings, Mqtt),
    "notify": (NotifySettings, Notify),
    "osc": (OscSettings, Osc),
    "text_file": (TextFileSettings, TextFile),
}
MAX_SOURCES = 1_000
SOURCE_NAME = re.compile(r"\w[\w .-]{0,63}")  # a source's name becomes part of MQTT topics and URLs
NAME_RULE = "up to 64 letters, digits, spaces, dots, dashes and underscores"
API_SOURCE_KEYS = (  # what the API may set for a station
    *("input", "model", "silence_db", "bpm_range", "dead_air_s", "stall_s", "charset", "paused"),
    *("clips", "timezone", "dayparts", "expect", "expect_share", "expect_minutes"),
)
URL_KEYS = ("input", "url")  # their values may be `env:NAME` or `file:PATH`
TYPE_WORDS = {  # plain words for the type names in msgspec's error messages
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}
MAX_FILE_BYTES = 1_000_000
MAX_KEY_PARTS = 8  # tomllib's memory grows with the square of this; our longest key has four
MAX_TABLES = 100_000  # tomllib needs a kilobyte for each
MAX_TOKEN_CHARACTERS = 10_000  # of a key or a value; no path or URL is half as long
# A comment, a string of any of the four kinds, or a bare word. An open string runs to the end.
TOKEN = re.compile(
    r"""
      \#.*
    | "{3} (?: [^"\\] | \\[\s\S] | "(?!"") )*+ "{0,5}
    | '{3} (?: [^'] | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n] | \\. )*+ "?
    | ' [^'\n]*+ '?
    | [\w-]+
    """,
    re.VERBOSE,
)
DEEP_KEY = re.compile(rf"(?:\.[ \t]*+x[ \t]*+){{{MAX_KEY_PARTS}}}")  # tokens are replaced by x

Table = dict[str, Any]
AnySettings = TypeVar("AnySettings", bound=Settings)


class ServerSettings(Settings, frozen=True):
    """The `[server]` table. A change to it takes effect only after a restart."""

    host: Text = defaults.HOST
    port: Port = defaults.PORT
    max_clients: Annotated[int, Meta(ge=1)] = 1_000
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None


class Overrides(NamedTuple):
    """The command line's settings, arranged like the tables of the configuration file."""

    inputs: tuple[str, ...] = ()  # [NAME=]SOURCE
    defaults: Table = {}  # noqa: RUF012
    server: Table = {}  # noqa: RUF012
    history: Table = {}  # noqa: RUF012
    outputs: tuple[tuple[str, Table], ...] = ()


@dataclass(frozen=True)
class Config:
    """A complete, checked configuration.

    `outputs` pairs each output's key in `OUTPUTS` with its settings. `defaults` is the `[defaults]`
    table, which also applies to stations that are added through the API. `path` is the
    configuration file, if there is one.
    """

    server: ServerSettings
    sources: dict[str, SourceSettings]
    history: HistorySettings
    outputs: tuple[tuple[str, Settings], ...]
    defaults: Table
    path: Path | None

    @property
    def stations(self) -> StoredStations | None:
        """Return the store for stations that are added through the API.

        Returns None if the history is off, or if this run has no configuration file and plays only
        files or pipes.
        """
        is_lasting = self.path or any(make_source(s).endless for s in self.sources.values())
        if is_lasting and self.history.enabled:
            return History(self.history.file).stations(self.path)
        return None

    def parse_added_source(self, name: str | None, table: Table) -> SourceSettings:
        """Check the settings of a station that is added through the API, and return them.

        They come from the network, so they may not name a file or a device on this machine. Raises
        GenrestreamError.
        """
        if name is not None and not SOURCE_NAME.fullmatch(name):
            raise GenrestreamError(f"`name`: expected {NAME_RULE}")
        if unknown := table.keys() - {*API_SOURCE_KEYS}:
            raise GenrestreamError(
                f"unknown key `{min(unknown)}`: expected name, {', '.join(API_SOURCE_KEYS)}"
            )
        if not (isinstance(url := table.get("input"), str) and Radio.accepts(url)):
            raise GenrestreamError("`input`: expected an http or https URL")
        if table.get("model", "default") not in [*BUNDLED]:
            raise GenrestreamError(f"`model`: expected one of {', '.join(BUNDLED)}")
        return _parse_source(table, self.defaults, "")

    def all_sources(self, tables: dict[str, Table]) -> dict[str, SourceSettings]:
        """Return the configured sources, and then the stations that were added through the API.

        `tables` holds the settings of those stations, by name.
        """
        sources = dict(self.sources)
        for name, table in tables.items():
            with _error_location(f"the stored station {name!r}"):
                sources[name] = self.parse_added_source(name, table)
        return sources

    @property
    def destinations(self) -> list[str]:
        """Return the names of the outputs' stored queues, which keep undelivered messages."""
        return [name for _, s in self.outputs if (name := getattr(s, "destination", None))]


def load_config(path: Path | None, overrides: Overrides) -> Config:
    """Read the configuration file, if there is one, and apply the command line's overrides.

    Raises GenrestreamError, which names the wrong key and says what was expected there.
    """
    tables = _read_toml(path) if path else {}
    with _error_location(path):
        if unknown := tables.keys() - {"defaults", "sources", "server", "history", *OUTPUTS}:
            raise GenrestreamError(
                f"unknown key `{min(unknown)}`: expected one of the tables "
                f"sources, defaults, server, history, {', '.join(OUTPUTS)}"
            )
        folder = path.parent if path else Path()
        defaults = _table(tables, "defaults")
        _parse_settings(SourceSettings, defaults | {"input": "-"}, "defaults")
        defaults = _resolve_paths(defaults, folder) | overrides.defaults
        sources = {}
        _check_source_count(len(_table(tables, "sources")))
        for name, table in _table(tables, "sources").items():
            table = _resolve_paths({"input": table} if isinstance(table, str) else table, folder)
            if not SOURCE_NAME.fullmatch(name):
                raise GenrestreamError(
                    f"a source's name is not valid: expected {NAME_RULE}, with the URL in `input`"
                )
            sources[name] = _parse_source(table, defaults, f"sources.{name}")
        server = _table(tables, "server")
        _parse_settings(ServerSettings, server, "server")
        history = _resolve_paths(_table(tables, "history"), folder)
        _parse_settings(HistorySettings, history, "history")
        outputs = [
            (key, _parse_settings(OUTPUTS[key][0], _resolve_paths(table, folder), key))
            for key, entry in tables.items()
            if key in OUTPUTS
            for table in (entry if isinstance(entry, list) else [entry])
        ]
    for argument in overrides.inputs or (() if path else ("mic",)):
        _add_argument(sources, argument, defaults)
    for key, table in overrides.outputs:
        outputs.append((key, _parse_settings(OUTPUTS[key][0], table, "")))
    config = Config(
        _parse_settings(ServerSettings, server | overrides.server, ""),
        sources,
        _parse_settings(HistorySettings, history | overrides.history, ""),
        _name_similar_webhooks(list(dict.fromkeys(outputs))),
        defaults,
        path,
    )
    with _error_location(path):
        _check_conflicts(config)
    return config


def load_history_settings(path: Path) -> HistorySettings:
    """Read only the `[history]` table of a configuration file.

    The other tables may refer to secrets that a user who only queries the history cannot read.
    """
    tables = _read_toml(path)
    with _error_location(path):
        table = _resolve_paths(_table(tables, "history"), path.parent)
        return _parse_settings(HistorySettings, table, "history")


def load_source_settings(path: Path | None, name: str, overrides: Table) -> SourceSettings:
    """Read one source's settings from a configuration file, and apply `overrides`.

    The source's `input` may refer to a secret, so it is not read, and is set to "-".
    """
    return _parse_without_input(path, _read_toml(path) if path else {}, name, overrides)


def load_calendars(path: Path) -> dict[str, Calendar]:
    """Return the calendar (time zone and dayparts) of each source in a configuration file."""
    tables = _read_toml(path)
    return {
        n: _parse_without_input(path, tables, n, {}).calendar for n in _table(tables, "sources")
    }


def unused_name(settings: SourceSettings, sources: Collection[str]) -> str:
    """Make a name for a source from its input, with a number added if `sources` has that name."""
    stem = re.sub(r"[^\w .-]+", "_", make_source(settings).name).strip(" .-")[:62] or "source"
    names = (stem if count == 1 else f"{stem[:59]}-{count}" for count in range(1, len(sources) + 2))
    return next(name for name in names if name not in sources)


def _parse_without_input(
    path: Path | None, tables: Table, name: str, overrides: Table
) -> SourceSettings:
    """Return a source's settings, with "-" in place of its input."""
    with _error_location(path):
        entry = _table(tables, "sources").get(name)
        table = _table(tables, "defaults") | (entry if isinstance(entry, dict) else {})
        table = _resolve_paths(table, path.parent if path else Path()) | overrides | {"input": "-"}
        return _parse_settings(SourceSettings, table, "")


def _read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises GenrestreamError if it is unreadable, invalid or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise GenrestreamError(f"{path} is over {MAX_FILE_BYTES:,} bytes: check the path")
        text = data.decode("utf-8-sig")
        _check_toml_limits(path, text)
        return tomllib.loads(text)
    except OSError as error:
        raise GenrestreamError(f"cannot read {path}: {error.strerror}; check the path") from error
    except UnicodeDecodeError as error:
        raise GenrestreamError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except RecursionError as error:
        raise GenrestreamError(f"{path} is nested too deeply to be a configuration") from error
    except ValueError as error:
        raise GenrestreamError(
            f"{path} is not valid TOML: {without_secrets(str(error))}; put each URL and other "
            f"text in straight quotes (single quotes if it has a backslash), and use plain spaces"
        ) from error


def _check_toml_limits(path: Path, text: str) -> None:
    """Raise GenrestreamError for TOML text that would take too much memory or time to parse."""

    def placeholder(token: re.Match[str]) -> str:
        if len(token[0]) > MAX_TOKEN_CHARACTERS and not token[0].startswith("#"):
            line = text.count("\n", 0, token.start()) + 1
            raise GenrestreamError(
                f"{path}, line {line}: a key or a value has over {MAX_TOKEN_CHARACTERS:,} "
                f"characters; check its quotes"
            )
        return "x" + "\n" * token[0].count("\n")

    outline = TOKEN.sub(placeholder, text)
    if key := DEEP_KEY.search(outline):
        line = outline.count("\n", 0, key.start()) + 1
        raise GenrestreamError(
            f"{path}, line {line}: a key has over {MAX_KEY_PARTS} parts; "
            f"put quotes around text with dots"
        )
    if sum(map(outline.count, ".[{")) > MAX_TABLES:
        raise GenrestreamError(
            f"{path} has over {MAX_TABLES:,} tables, lists and dots: check the path"
        )


def _add_argument(sources: dict[str, SourceSettings], argument: str, defaults: Table) -> None:
    """Add a command-line argument of the form `[NAME=]SOURCE` to `sources`."""
    name, _, rest = argument.partition("=")
    if rest and SOURCE_NAME.fullmatch(name) and not os.path.exists(argument):
        if name in sources:
            raise GenrestreamError(f"two sources are named {name!r}: give each its own name")
        sources[name] = _parse_source({"input": rest}, defaults, "")
        return
    settings = _parse_source({"input": argument}, defaults, "")
    sources[unused_name(settings, sources)] = settings


def _parse_source(table: object, defaults: Table, key: str) -> SourceSettings:
    """Return a source's settings with the defaults filled in, and check that its input is valid.

    `key` is the table's name in error messages.
    """
    table = defaults | table if isinstance(table, dict) else table
    settings = _parse_settings(SourceSettings, table, key)
    with _error_location(key and f"`{key}`"):
        make_source(settings)
    return settings


def _name_similar_webhooks(outputs: list[tuple[str, Settings]]) -> tuple[tuple[str, Settings], ...]:
    """Return the outputs, with distinct names for webhooks that would share a stored queue.

    Webhooks would share a queue if their URLs differ only in the query or the password.
    """
    hooks = Counter(s.destination for _, s in outputs if isinstance(s, WebhookSettings))

    def named(settings: Settings) -> Settings:
        if isinstance(settings, WebhookSettings) and hooks[settings.destination] > 1:
            return msgspec.structs.replace(settings, name=settings.name or repr(settings))
        return settings

    return tuple((key, named(settings)) for key, settings in outputs)


def _check_conflicts(config: Config) -> None:
    """Raise GenrestreamError if settings that are valid alone conflict with each other."""
    sources, outputs = config.sources, config.outputs
    texts = [s.path for _, s in outputs if isinstance(s, TextFileSettings)]
    history = History(config.history.file)
    reserved = (
        history.path,
        history.stations(None).path,
        history.clips.path,
        history.model_versions.path,
        token_path(),
        owner_token_path(),
        push_token_path(),
    )
    files = [os.path.realpath(str(path)) for path in (*texts, *reserved)]
    if len(set(files)) < len(files):
        raise GenrestreamError("each text file, the history and the token need a file of their own")
    if len(set(config.destinations)) < len(config.destinations):
        raise GenrestreamError("a webhook, a broker or a notification is given twice: keep one")
    _check_source_count(len(sources))
    if [settings.input for settings in sources.values()].count("-") > 1:
        raise GenrestreamError("only one source can read standard input")
    for key, settings in outputs:
        if (source := getattr(settings, "source", None)) and source not in sources:
            raise GenrestreamError(f"`{key}.source`: expected a source from this configuration")
        if isinstance(settings, TextFileSettings) and not os.path.isdir(Path(settings.path).parent):
            raise GenrestreamError(f"there is no folder for the text file {settings.path}: make it")


def _check_source_count(count: int) -> None:
    if count > MAX_SOURCES:
        raise GenrestreamError(f"more than {MAX_SOURCES:,} sources: run several daemons")


def _resolve_paths(table: Any, folder: Path) -> Any:
    """Return the table with its relative paths made absolute, starting from `folder`."""
    if not isinstance(table, dict):
        return table

    def is_path(key: str, value: str) -> bool:
        if may_hold_a_secret(value) and not os.path.exists(folder / Path(value).parts[0]):
            return False  # with a folder in front, its password would not be hidden in messages
        if key == "input":
            return value not in ("-", "mic", "push") and ":" not in value
        return key in ("path", "title_file") or (key == "model" and value not in BUNDLED)

    def resolve(key: str, value: str) -> str:
        if key in URL_KEYS and is_reference(value) and value.startswith("file:"):
            return f"file:{resolve('path', value.removeprefix('file:'))}"
        return str(folder.absolute() / os.path.expanduser(value)) if is_path(key, value) else value

    return table | {k: resolve(k, v) for k, v in table.items() if isinstance(v, str) and v}


def _table(tables: Table, key: str) -> Table:
    """Return the table under `key`, or an empty one. Raises GenrestreamError for other values."""
    if not isinstance(table := tables.get(key, {}), dict):
        raise GenrestreamError(f"`{key}`: expected a table, written [{key}]")
    return table


def _parse_settings(kind: type[AnySettings], table: object, key: str) -> AnySettings:
    """Convert a table to the settings class `kind`.

    Raises GenrestreamError in plain words. `key` is the table's name in that message.
    """
    try:
        with _error_location(key and f"`{key}`"):
            return msgspec.convert(_expand_secrets(table), kind)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$")
        problem = re.sub(r"`(\w+)(?: \| null)?`", lambda m: TYPE_WORDS.get(m[1], m[0]), problem)
        problem = re.sub("Object (contains)?", "", problem).replace("field", "key")
        if "unknown key" in problem:
            problem += f": expected one of {', '.join(kind.__struct_fields__)}"
        where = (key + field.rstrip("`")).lstrip(".")
        problem = without_secrets(problem.strip())
        raise GenrestreamError(f"`{where}`: {problem[0].lower()}{problem[1:]}") from error


def _expand_secrets(table: Any) -> Any:
    """Return the table with each `env:NAME` or `file:PATH` URL replaced by its content."""
    if not isinstance(table, dict):
        return table
    return table | {
        k: expand_reference(table[k]) for k in URL_KEYS if isinstance(table.get(k), str)
    }


@contextmanager
def _error_location(place: object) -> Iterator[None]:
    """Put `place`, unless it is empty, in front of any GenrestreamError raised in the block."""
    try:
        yield
    except GenrestreamError as error:
        if not place:
            raise
        raise GenrestreamError(f"{place}: {error}") from error
