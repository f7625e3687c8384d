"""Writing the event log in the formats of OCEL 2.0, JSON and SQLite.

They are at https://www.ocel-standard.org/specification/overview/
"""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from forewarn_insights.exports.event_log import EVENT_TYPES, OBJECT_TYPES, LogEntry

# An object's attributes that hold from the beginning have this time.
_EPOCH = "1970-01-01T00:00:00Z"
_SQL_TYPES = {"string": "TEXT", "integer": "INTEGER", "float": "REAL"}
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -32000;
    CREATE TABLE event_map_type (ocel_type TEXT PRIMARY KEY, ocel_type_map TEXT);
    CREATE TABLE object_map_type (ocel_type TEXT PRIMARY KEY, ocel_type_map TEXT);
    CREATE TABLE event (ocel_id TEXT PRIMARY KEY, ocel_type TEXT REFERENCES event_map_type (ocel_type));
    CREATE TABLE object (ocel_id TEXT PRIMARY KEY, ocel_type TEXT REFERENCES object_map_type (ocel_type));
    CREATE TABLE event_object (
        ocel_event_id TEXT REFERENCES event (ocel_id),
        ocel_object_id TEXT REFERENCES object (ocel_id),
        ocel_qualifier TEXT,
        PRIMARY KEY (ocel_event_id, ocel_object_id, ocel_qualifier)
    ) WITHOUT ROWID;
    CREATE TABLE object_object (
        ocel_source_id TEXT REFERENCES object (ocel_id),
        ocel_target_id TEXT REFERENCES object (ocel_id),
        ocel_qualifier TEXT,
        PRIMARY KEY (ocel_source_id, ocel_target_id, ocel_qualifier)
    ) WITHOUT ROWID;
"""
_KINDS = {"event": EVENT_TYPES, "object": OBJECT_TYPES}
_FIRST_COLUMNS = {
    "event": "ocel_id TEXT PRIMARY KEY REFERENCES event (ocel_id), ocel_time TIMESTAMP",
    "object": "ocel_id TEXT REFERENCES object (ocel_id), ocel_time TIMESTAMP, ocel_changed_field TEXT",
}


def write_json(entries: Iterable[LogEntry], path: Path) -> None:
    """All events must come before the first object."""
    with path.open("w", encoding="ascii") as file:
        file.write(f'{{"eventTypes": {_declared(EVENT_TYPES)},\n"objectTypes": {_declared(OBJECT_TYPES)},\n"events": [')
        comma, in_events = "", True
        for entry in entries:
            if in_events and entry.time is None:
                file.write('\n],\n"objects": [')
                comma, in_events = "", False
            file.write(f"{comma}\n{json.dumps(_as_json(entry), separators=(',', ':'))}")
            comma = ","
        file.write('\n],\n"objects": []}\n' if in_events else "\n]}\n")


def write_sqlite(entries: Iterable[LogEntry], path: Path) -> None:
    """Raises OSError if the file cannot be written, as `write_json` does."""
    try:
        with closing(sqlite3.connect(path)) as database:
            _write_tables(entries, database)
    except sqlite3.Error as error:
        raise OSError(str(error)) from None


def _write_tables(entries: Iterable[LogEntry], database: sqlite3.Connection) -> None:
    database.executescript(_TABLES)
    for kind, types in _KINDS.items():
        for name, attributes in types.items():
            columns = "".join(f', "{column}" {_SQL_TYPES[its_type]}' for column, its_type in attributes.items())
            database.execute(f"CREATE TABLE {kind}_{_mapped(name)} ({_FIRST_COLUMNS[kind]}{columns})")
            database.execute(f"INSERT INTO {kind}_map_type VALUES (?, ?)", (name, _mapped(name)))
    for entry in entries:
        kind, when = ("object", [_EPOCH, None]) if entry.time is None else ("event", [_iso(entry.time)])
        row = [entry.id, *when, *map(entry.attributes.get, _KINDS[kind][entry.type])]
        database.execute(f"INSERT INTO {kind} VALUES (?, ?)", (entry.id, entry.type))
        database.execute(f"INSERT INTO {kind}_{_mapped(entry.type)} VALUES (?{', ?' * (len(row) - 1)})", row)
        links = [(entry.id, *link) for link in entry.links]
        database.executemany(f"INSERT INTO {kind}_object VALUES (?, ?, ?)", links)
        for at, name, value in entry.changes:
            columns = f'ocel_id, ocel_time, ocel_changed_field, "{name}"'
            insert = f"INSERT INTO object_{_mapped(entry.type)} ({columns}) VALUES (?, ?, ?, ?)"
            database.execute(insert, (entry.id, _iso(at), name, value))
    database.commit()


def _as_json(entry: LogEntry) -> dict[str, object]:
    own_time, values_time = ({}, {"time": _EPOCH}) if entry.time is None else ({"time": _iso(entry.time)}, {})
    return {
        "id": entry.id,
        "type": entry.type,
        **own_time,
        # The standard's JSON schema allows only strings as values. Readers convert them to the declared type.
        "attributes": [{"name": name, "value": str(value), **values_time} for name, value in entry.attributes.items()]
        + [{"name": name, "value": str(value), "time": _iso(at)} for at, name, value in entry.changes],
        "relationships": [{"objectId": target, "qualifier": qualifier} for target, qualifier in entry.links],
    }


def _declared(types: Mapping[str, Mapping[str, str]]) -> str:
    return json.dumps(
        [
            {"name": name, "attributes": [{"name": key, "type": its_type} for key, its_type in attributes.items()]}
            for name, attributes in types.items()
        ]
    )


def _mapped(name: str) -> str:
    return name.title().replace(" ", "")


def _iso(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(whole))}.{milliseconds:03}Z"
