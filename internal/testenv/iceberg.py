"""Answers SQL over Iceberg tables that PyIceberg reads. Each line of input is a request, and gets a line of output."""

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


def attach(db, warehouse, sql):
    """Gives DuckDB the tables that a statement names."""
    for schema, schema_path in folders(warehouse):
        for name, path in folders(schema_path):
            is_named = re.search(r"(?<!\w)" + re.escape(name.replace('"', '""')) + r"(?!\w)", sql)
            if not is_named or not os.path.exists(os.path.join(path, "metadata", "version-hint.text")):
                continue
            db.register("scanned", StaticTable.from_metadata(path).scan().to_arrow())
            db.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}")
            db.execute(f"CREATE TABLE {quote(schema)}.{quote(name)} AS FROM scanned")


def answer(engine, warehouse, sql):
    with engine.cursor() as db:
        db.execute("SET TimeZone = 'UTC'; BEGIN")
        attach(db, warehouse, sql)
        return db.sql(sql).project("CAST(COLUMNS(*) AS VARCHAR)").fetchall()


engine = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
for line in sys.stdin:
    try:
        print(json.dumps({"rows": answer(engine, **json.loads(line))}), flush=True)
    except Exception as error:
        print(json.dumps({"error": repr(error)}), flush=True)
