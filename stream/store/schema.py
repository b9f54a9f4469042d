"""The history's tables, written as the migration steps from an empty file to the present version.

Never change a step that has been released, not even its comments: users' files have been through
it.
"""

import sqlite3

APPLICATION_ID = 0x47535452  # "GSTR"
FOR_EVER = 1e18
DAY_S = 86_400
LONG_S = 3600  # only the few longer rows need an extra index; see `overlapping`
CONTEXT_S = 3600  # of the previous day, which also counts in telling a day's songs from slogans

_TO_VERSION_1 = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE segments (
    source TEXT NOT NULL,
    started REAL NOT NULL,  -- Unix time
    ended REAL NOT NULL,
    state TEXT NOT NULL,
    genre TEXT,
    confidence REAL NOT NULL,
    sure INTEGER NOT NULL,
    title TEXT,
    PRIMARY KEY (source, started)
) WITHOUT ROWID
"""


def _unpacking_triggers(table: str, rows: str) -> str:
    """Return SQL for triggers that clear the cached report days that a change to `table` affects.

    `rows` is SQL that gives each affected source, start and end. In it, ROW stands for the changed
    row.
    """
    changes = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}
    return ";\n".join(
        f"CREATE TRIGGER {table}_{change.lower()} AFTER {change} ON {table} BEGIN "
        + "".join(f"INSERT INTO touched {rows.replace('ROW', row)}; " for row in versions)
        + "END"
        for change, versions in changes.items()
    )


_OWN_TIME = "VALUES (ROW.source, ROW.started, ROW.ended)"
_CORRECTED_TIMES = """SELECT source, started, ended FROM segments
    WHERE id = ROW.segment OR (title = ROW.song COLLATE NOCASE AND started >= ROW.aired)"""

_TO_VERSION_2 = f"""
ALTER TABLE segments ADD COLUMN id TEXT;
ALTER TABLE segments ADD COLUMN model TEXT;
ALTER TABLE segments ADD COLUMN model_digest TEXT;
ALTER TABLE segments ADD COLUMN style TEXT;
ALTER TABLE segments ADD COLUMN style_sure INTEGER;
ALTER TABLE segments ADD COLUMN key TEXT;
ALTER TABLE segments ADD COLUMN bpm REAL;
ALTER TABLE segments ADD COLUMN advert INTEGER;
UPDATE segments SET id = printf('%011x', started * 1000) || lower(hex(randomblob(6)));
CREATE UNIQUE INDEX segment_ids ON segments (id);
CREATE INDEX long_segments ON segments (source, started, ended) WHERE ended - started > {LONG_S};
CREATE INDEX titles ON segments (title COLLATE NOCASE, started) WHERE title IS NOT NULL;

CREATE TABLE outages (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    started REAL NOT NULL,
    ended REAL NOT NULL,
    reason TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX outage_starts ON outages (source, started);
CREATE INDEX long_outages ON outages (source, started, ended) WHERE ended - started > {LONG_S};

CREATE TABLE corrections (  -- the newest holds, and the segment itself never changes
    number INTEGER PRIMARY KEY,
    change TEXT NOT NULL,  -- shared by those that were made together
    segment TEXT REFERENCES segments (id) ON DELETE CASCADE,  -- null once that has expired
    source TEXT NOT NULL,
    aired REAL NOT NULL,
    state TEXT NOT NULL,
    genre TEXT,
    style TEXT,
    song TEXT COLLATE NOCASE,  -- the title, if it names one
    descriptors BLOB  -- for training
);
CREATE INDEX changes ON corrections (change);
CREATE INDEX corrected_segments ON corrections (segment);
CREATE INDEX corrected_songs ON corrections (song);

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    started REAL NOT NULL,
    ended REAL,
    reason TEXT NOT NULL,
    times INTEGER NOT NULL,
    recovered INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX alert_starts ON alerts (source, started);

CREATE TABLE calendars (source TEXT PRIMARY KEY, timezone TEXT, dayparts TEXT);

CREATE TABLE recordings (  -- how long each backfilled file proved to be
    source TEXT NOT NULL,
    started REAL NOT NULL,
    bytes INTEGER NOT NULL,
    ended REAL NOT NULL,
    PRIMARY KEY (source, started, bytes)
) WITHOUT ROWID;

CREATE TABLE days (  -- only a cache, which any change to a day's rows empties
    source TEXT NOT NULL,
    day INTEGER NOT NULL,  -- since 1970, in UTC
    packed BLOB,
    PRIMARY KEY (source, day)
);
CREATE INDEX unpacked_days ON days (day) WHERE packed IS NULL;
INSERT INTO days SELECT DISTINCT source, CAST(started / {DAY_S} AS INTEGER), NULL FROM segments;
CREATE VIEW touched (source, started, ended) AS SELECT NULL, NULL, NULL WHERE 0;
CREATE TRIGGER unpack INSTEAD OF INSERT ON touched BEGIN
    INSERT INTO days VALUES (NEW.source, CAST(NEW.started / {DAY_S} AS INTEGER), NULL)
        ON CONFLICT DO NOTHING; UPDATE days SET packed = NULL
    WHERE source = NEW.source AND packed IS NOT NULL AND day BETWEEN
        CAST(NEW.started / {DAY_S} AS INTEGER)
        AND (max(NEW.started, NEW.ended) + {CONTEXT_S}) / {DAY_S}; END;
{_unpacking_triggers("segments", _OWN_TIME)};
{_unpacking_triggers("outages", _OWN_TIME)};
{_unpacking_triggers("corrections", _CORRECTED_TIMES)};

CREATE TABLE outbox (  -- in the order of rowid
    destination TEXT NOT NULL,  -- a hash, since its URL may hold a secret
    id TEXT NOT NULL,
    source TEXT NOT NULL,
    payload TEXT NOT NULL,
    UNIQUE (destination, id)
);

CREATE TABLE forgotten (  -- so that a running daemon does not write it again
    source TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL NOT NULL
)
"""

_TO_VERSION_3 = """
ALTER TABLE segments ADD COLUMN signature BLOB;
ALTER TABLE segments ADD COLUMN superseded INTEGER;
ALTER TABLE corrections ADD COLUMN heard_bpm REAL;
ALTER TABLE corrections ADD COLUMN heard_key TEXT;
ALTER TABLE corrections ADD COLUMN heard_genre TEXT;
ALTER TABLE corrections ADD COLUMN signature BLOB;
UPDATE days SET packed = NULL;

CREATE TABLE recording_files (  -- in the order of rowid. A logger's hours may all share one size
    source TEXT NOT NULL,
    started REAL NOT NULL,
    bytes INTEGER NOT NULL,
    name TEXT NOT NULL,  -- the end of its path, as far as it gives the time
    digest TEXT NOT NULL,
    timezone TEXT,  -- in which its name was read, if one was given
    since REAL,  -- from the first segment that it gave to the last; null if it gave none
    until REAL,
    UNIQUE (source, started, bytes, name, digest),
    FOREIGN KEY (source, started, bytes) REFERENCES recordings ON DELETE CASCADE
);

DROP TABLE forgotten;
CREATE TABLE forgotten (  -- so that a running daemon lets go of it, and does not write it again
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    source_hash TEXT NOT NULL,
    since REAL NOT NULL,
    until REAL NOT NULL,
    applied INTEGER NOT NULL DEFAULT 0  -- by the daemon that records the source
)
"""

STEPS = (_TO_VERSION_1, _TO_VERSION_2, _TO_VERSION_3)
VERSION = len(STEPS)

# Reading must not change a file, so temporary views make an older schema look like the present one.
_NO_CACHES = """
CREATE TEMP TABLE days (source, day, packed);
CREATE TEMP TABLE forgotten (source_hash, since, until);
"""
AS_PRESENT_VERSION = {
    1: f"""{_NO_CACHES}
        CREATE TEMP VIEW segments AS SELECT *, NULL AS id, NULL AS model, NULL AS model_digest,
            NULL AS style, NULL AS style_sure, NULL AS key, NULL AS bpm, NULL AS advert,
            NULL AS signature, NULL AS superseded FROM main.segments;
        CREATE TEMP TABLE outages (id, source, started, ended, reason);
        CREATE TEMP TABLE corrections (number, change, segment, source, aired, state, genre, style,
            song, descriptors, heard_bpm, heard_key, heard_genre, signature);
        CREATE TEMP TABLE alerts (id, source, kind, started, ended, reason, times, recovered);
        CREATE TEMP TABLE calendars (source, timezone, dayparts);
        CREATE TEMP TABLE recordings (source, started, bytes, ended);
        CREATE TEMP TABLE outbox (destination, id, source, payload);
    """,
    2: f"""{_NO_CACHES}
        CREATE TEMP VIEW segments AS SELECT *, NULL AS signature, NULL AS superseded
            FROM main.segments;
        CREATE TEMP VIEW corrections AS SELECT *, NULL AS heard_bpm, NULL AS heard_key,
            NULL AS heard_genre, NULL AS signature FROM main.corrections;
    """,
}


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Migrate from `version` to the present version, within the caller's transaction."""
    for step in STEPS[version:]:
        for statement in step.split(";\n"):  # `executescript` would commit
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {VERSION}")


def overlapping(table: str, columns: str) -> str:
    """Return SQL that selects the rows of :source that overlap the period :since to :until.

    A row of up to an hour (LONG_S) must start shortly before the period or within it, so the index
    of starts finds it. Longer rows are found through their own index.
    """
    rows = f"SELECT {columns} FROM {table} WHERE source = :source"
    return f"""
        {rows} AND started >= :since - {LONG_S} AND started < :until
            AND (ended > :since OR started >= :since)
        UNION ALL
        {rows} AND started IN (  -- if this also selected the columns, SQLite would skip the index
            SELECT started FROM {table} WHERE source = :source AND started < :since - {LONG_S}
                AND ended - started > {LONG_S} AND ended > :since
        ) AND ended > :since
        ORDER BY started
    """
