"""Answers SQL over Iceberg tables that PyIceberg reads. Each line of input is a request, and gets a line of output."""

import collections
import json
import os
import re
import sys

import duckdb
from pyiceberg.table import StaticTable


def folders(parent):
    """Yields the names that Millrace has escaped, each with its path."""
    for folder in os.listdir(parent) if os.path.isdir(parent) else []:
        name = re.sub(rb"~([0-9A-F]{2})", lambda m: bytes.fromhex(m[1].decode()), folder.encode()).decode()
        yield name, os.path.join(parent, folder)


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def tables(warehouse):
    for schema, schema_path in folders(warehouse):
        for name, path in folders(schema_path):
            if os.path.exists(os.path.join(path, "metadata", "version-hint.text")):
                yield schema, name, path


def cycle(snapshot):
    return int(snapshot.summary["millrace.cycle"])


def last_cycle(warehouse):
    """Returns the newest that as many tables have as it was to commit to."""
    reached = collections.Counter()
    for _, _, path in tables(warehouse):
        snapshots = StaticTable.from_metadata(path).snapshots()
        reached.update({(cycle(s), int(s.summary["millrace.cycle-tables"])) for s in snapshots})
    return max(number for (number, wanted), count in reached.items() if count == wanted)


def scan(path, up_to):
    table = StaticTable.from_metadata(path)
    if up_to is None:
        return table.scan()
    snapshot = max((s for s in table.snapshots() if cycle(s) <= up_to), key=lambda s: s.sequence_number)
    return table.scan(snapshot_id=snapshot.snapshot_id)


def attach(db, warehouse, sql, up_to):
    """Gives DuckDB the tables that a statement names."""
    for schema, name, path in tables(warehouse):
        if re.search(r"(?<!\w)" + re.escape(name.replace('"', '""')) + r"(?!\w)", sql):
            db.register("scanned", scan(path, up_to).to_arrow())
            db.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")
            db.execute(f"CREATE TABLE {quote(schema)}.{quote(name)} AS FROM scanned")


def answer(engine, warehouse, sql, at_last_cycle):
    with engine.cursor() as db:
        db.execute("SET TimeZone = 'UTC'; BEGIN")
        attach(db, warehouse, sql, last_cycle(warehouse) if at_last_cycle else None)
        return db.sql(sql).project("CAST(COLUMNS(*) AS VARCHAR)").fetchall()


engine = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
for line in sys.stdin:
    try:
        print(json.dumps({"rows": answer(engine, **json.loads(line))}), flush=True)
    except Exception as error:
        print(json.dumps({"error": repr(error)}), flush=True)
