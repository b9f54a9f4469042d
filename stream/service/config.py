"""The configuration: one TOML file, with the command line on top of it.

Reads a TOML file, within limits.

The [server] table.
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
from ..common.urls import is_reference, may_hold_a_secret, revealed, without_secrets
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
from ..store.stations import Stations
from .tokens import owner_token_path, push_token_path, token_path

LARGEST_BYTES = 1_000_000
MOST_KEY_PARTS = 8  # tomllib's memory grows with their square; our longest key has four
MOST_TABLES = 100_000  # each takes a kilobyte while it is parsed
LONGEST_TOKEN_CHARACTERS = 10_000  # of a key or a value; no path or URL is half as long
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
DEEP_KEY = re.compile(rf"(?:\.[ \t]*+x[ \t]*+){{{MOST_KEY_PARTS}}}")  # once each token is an x


def read_toml(path: Path) -> dict[str, Any]:
    """Raises GenrestreamError."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise GenrestreamError(f"{path} is over {LARGEST_BYTES:,} bytes: is it the right file?")
        text = data.decode("utf-8-sig")
        _check_limits(path, text)
        return tomllib.loads(text)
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


def _check_limits(path: Path, text: str) -> None:
    def placeholder(token: re.Match[str]) -> str:
        if len(token[0]) > LONGEST_TOKEN_CHARACTERS and not token[0].startswith("#"):
            line = text.count("\n", 0, token.start()) + 1
            raise GenrestreamError(
                f"{path}, line {line}: a key or a value has over {LONGEST_TOKEN_CHARACTERS:,} "
                f"characters; check its quotes"
            )
        return "x" + "\n" * token[0].count("\n")

    outline = TOKEN.sub(placeholder, text)
    if key := DEEP_KEY.search(outline):
        line = outline.count("\n", 0, key.start()) + 1
        raise GenrestreamError(
            f"{path}, line {line}: a key has over {MOST_KEY_PARTS} parts; "
            f"put quotes around text with dots"
        )
    if sum(map(outline.count, ".[{")) > MOST_TABLES:
        raise GenrestreamError(
            f"{path} has over {MOST_TABLES:,} tables, lists and dots: is it the right file?"
        )


class ServerSettings(Settings, frozen=True):
    host: Text = defaults.HOST
    port: Port = defaults.PORT
    max_clients: Annotated[int, Meta(ge=1)] = 1_000
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None


MOST_SOURCES = 1_000
# Names become parts of topics and addresses, and keys of the history.
NAME = re.compile(r"\w[\w .-]{0,63}")
OUTPUTS: dict[str, tuple[type[Settings], Callable[[Any, LiveState], Output]]] = {
    "webhook": (WebhookSettings, Webhook),
    "mqtt": (MqttSettings, Mqtt),
    "notify": (NotifySettings, Notify),
    "osc": (OscSettings, Osc),
    "text_file": (TextFileSettings, TextFile),
}
ADDED_KEYS = (
    *("input", "model", "silence_db", "bpm_range", "dead_air_s", "stall_s", "charset", "paused"),
    *("clips", "timezone", "dayparts", "expect", "expect_share", "expect_minutes"),
)
URL_KEYS = ("input", "url")  # these may refer to a secret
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
    history: HistorySettings
    outputs: tuple[tuple[str, Settings], ...]  # by their keys in OUTPUTS
    defaults: Table  # for stations that are added later
    path: Path | None

    @property
    def stations(self) -> Stations | None:
        """Where added stations are kept. A run that only plays files or pipes keeps none."""
        lasting = self.path or any(make_source(source).endless for source in self.sources.values())
        return (
            History(self.history.file).stations(self.path)
            if lasting and self.history.enabled
            else None
        )

    def added_source(self, name: str | None, table: Table) -> SourceSettings:
        """Of a station that is added over the network, which may name nothing on this machine."""
        if name is not None and not NAME.fullmatch(name):
            raise GenrestreamError(
                "`name`: expected up to 64 letters, digits, spaces, dots, dashes and underscores"
            )
        if unknown := table.keys() - {*ADDED_KEYS}:
            raise GenrestreamError(
                f"unknown key `{min(unknown)}`: expected name, {', '.join(ADDED_KEYS)}"
            )
        if not (isinstance(url := table.get("input"), str) and Radio.accepts(url)):
            raise GenrestreamError("`input`: expected an http or https URL")
        if table.get("model", "default") not in [*BUNDLED]:
            raise GenrestreamError(f"`model`: expected one of {', '.join(BUNDLED)}")
        return _source(table, self.defaults, "")

    def with_added(self, tables: dict[str, Table]) -> dict[str, SourceSettings]:
        """This configuration's own sources, and then the added ones."""
        sources = dict(self.sources)
        for name, table in tables.items():
            with _at(f"the stored station {name!r}"):
                sources[name] = self.added_source(name, table)
        return sources

    @property
    def destinations(self) -> list[str]:
        """Of the outputs that must lose nothing."""
        return [name for _, s in self.outputs if (name := getattr(s, "destination", None))]


def load_config(path: Path | None, overrides: Overrides) -> Config:
    """Raises GenrestreamError, naming the key and what was expected there."""
    tables = read_toml(path) if path else {}
    with _at(path):
        if unknown := tables.keys() - {"defaults", "sources", "server", "history", *OUTPUTS}:
            raise GenrestreamError(
                f"unknown key `{min(unknown)}`: expected one of the tables "
                f"sources, defaults, server, history, {', '.join(OUTPUTS)}"
            )
        folder = path.parent if path else Path()
        defaults = _table(tables, "defaults")
        _settings(SourceSettings, defaults | {"input": "-"}, "defaults")
        defaults = _anchored(defaults, folder) | overrides.defaults
        sources = {}
        _check_source_count(len(_table(tables, "sources")))
        for name, table in _table(tables, "sources").items():
            table = _anchored({"input": table} if isinstance(table, str) else table, folder)
            if not NAME.fullmatch(name):
                raise GenrestreamError(
                    "a key of `sources` is no name: expected up to 64 letters, digits, "
                    "spaces, dots, dashes and underscores, with the URL in `input`"
                )
            sources[name] = _source(table, defaults, f"sources.{name}")
        server = _table(tables, "server")
        _settings(ServerSettings, server, "server")
        history = _anchored(_table(tables, "history"), folder)
        _settings(HistorySettings, history, "history")
        outputs = [
            (key, _settings(OUTPUTS[key][0], _anchored(table, folder), key))
            for key, entry in tables.items()
            if key in OUTPUTS
            for table in (entry if isinstance(entry, list) else [entry])
        ]
    for argument in overrides.inputs or (() if path else ("mic",)):
        _add_argument(sources, argument, defaults)
    outputs += [(key, _settings(OUTPUTS[key][0], table, "")) for key, table in overrides.outputs]
    config = Config(
        _settings(ServerSettings, server | overrides.server, ""),
        sources,
        _settings(HistorySettings, history | overrides.history, ""),
        _told_apart(list(dict.fromkeys(outputs))),
        defaults,
        path,
    )
    with _at(path):
        _check_together(config)
    return config


def load_history_settings(path: Path) -> HistorySettings:
    """Just that table, so that asking the history takes none of the daemon's secrets."""
    tables = read_toml(path)
    with _at(path):
        return _settings(
            HistorySettings, _anchored(_table(tables, "history"), path.parent), "history"
        )


def load_source_settings(path: Path | None, name: str, overrides: Table) -> SourceSettings:
    """How that source is heard and reported. Its input, which may be a secret, is left unread."""
    return _without_input(path, read_toml(path) if path else {}, name, overrides)


def load_calendars(path: Path) -> dict[str, Calendar]:
    """Of the file's own sources."""
    tables = read_toml(path)
    return {n: _without_input(path, tables, n, {}).calendar for n in _table(tables, "sources")}


def _without_input(path: Path | None, tables: Table, name: str, overrides: Table) -> SourceSettings:
    with _at(path):
        own = _table(tables, "sources").get(name)
        table = _table(tables, "defaults") | (own if isinstance(own, dict) else {})
        table = _anchored(table, path.parent if path else Path()) | overrides | {"input": "-"}
        return _settings(SourceSettings, table, "")


def _add_argument(sources: dict[str, SourceSettings], argument: str, defaults: Table) -> None:
    name, _, rest = argument.partition("=")
    if rest and NAME.fullmatch(name) and not os.path.exists(argument):
        if name in sources:
            raise GenrestreamError(f"two sources are named {name!r}: give each its own name")
        sources[name] = _source({"input": rest}, defaults, "")
        return
    settings = _source({"input": argument}, defaults, "")
    sources[free_name(settings, sources)] = settings


def free_name(settings: SourceSettings, sources: Collection[str]) -> str:
    stem = re.sub(r"[^\w .-]+", "_", make_source(settings).name).strip(" .-")[:62] or "source"
    names = (stem if count == 1 else f"{stem[:59]}-{count}" for count in range(1, len(sources) + 2))
    return next(name for name in names if name not in sources)


def _source(table: object, defaults: Table, key: str) -> SourceSettings:
    settings = _settings(
        SourceSettings, defaults | table if isinstance(table, dict) else table, key
    )
    with _at(key and f"`{key}`"):
        make_source(settings)
    return settings


def _told_apart(outputs: list[tuple[str, Settings]]) -> tuple[tuple[str, Settings], ...]:
    """Webhooks that differ only in their query or password are named by all that they are."""
    hooks = Counter(s.destination for _, s in outputs if isinstance(s, WebhookSettings))

    def named(settings: Settings) -> Settings:
        if isinstance(settings, WebhookSettings) and hooks[settings.destination] > 1:
            return msgspec.structs.replace(settings, name=settings.name or repr(settings))
        return settings

    return tuple((key, named(settings)) for key, settings in outputs)


def _check_together(config: Config) -> None:
    sources, outputs = config.sources, config.outputs
    texts = [s.path for _, s in outputs if isinstance(s, TextFileSettings)]
    history = History(config.history.file)
    ours = (
        history.path,
        history.stations(None).path,
        history.clips.path,
        history.model_versions.path,
        token_path(),
        owner_token_path(),
        push_token_path(),
    )
    files = [os.path.realpath(str(path)) for path in (*texts, *ours)]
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
    if count > MOST_SOURCES:
        raise GenrestreamError(f"more than {MOST_SOURCES:,} sources: spread them over daemons")


def _anchored(table: Any, folder: Path) -> Any:
    """The table with its paths counted from the configuration file's folder."""
    if not isinstance(table, dict):
        return table

    def is_path(key: str, value: str) -> bool:
        if may_hold_a_secret(value) and not os.path.exists(folder / Path(value).parts[0]):
            return False  # as part of a path, it would no longer look like a URL
        if key == "input":
            return value not in ("-", "mic", "push") and ":" not in value
        return key in ("path", "title_file") or (key == "model" and value not in BUNDLED)

    def anchored(key: str, value: str) -> str:
        if key in URL_KEYS and is_reference(value) and value.startswith("file:"):
            return f"file:{anchored('path', value.removeprefix('file:'))}"
        return str(folder.absolute() / os.path.expanduser(value)) if is_path(key, value) else value

    return table | {k: anchored(k, v) for k, v in table.items() if isinstance(v, str) and v}


def _table(tables: Table, key: str) -> Table:
    if not isinstance(table := tables.get(key, {}), dict):
        raise GenrestreamError(f"`{key}`: expected a table, written [{key}]")
    return table


def _settings(kind: type[Kind], table: object, key: str) -> Kind:
    try:
        with _at(key and f"`{key}`"):
            return msgspec.convert(_with_secrets(table), kind)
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


def _with_secrets(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    return table | {k: revealed(table[k]) for k in URL_KEYS if isinstance(table.get(k), str)}


@contextmanager
def _at(place: object) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except GenrestreamError as error:
        if not place:
            raise
        raise GenrestreamError(f"{place}: {error}") from error
