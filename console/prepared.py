"""SQL for what runs with every report, where building a query costs more than running it.

Statements are written to suit both databases. PostgreSQL plans each once for a connection.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models

__all__ = ["json_text", "one_of", "read", "run", "table_of", "update", "upsert"]

_Model = TypeVar("_Model", bound=models.Model)


def run(sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Return the rows, if any. Select a JSON column as CAST(column AS TEXT)."""
    database = connections[DEFAULT_DB_ALIAS]
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            _bind_in_server(cursor)
        cursor.execute(sql, parameters)
        return list(cursor.fetchall()) if sql.startswith("SELECT") else []


def one_of(column: str, values: Iterable[str] | Iterable[int]) -> tuple[str, Any]:
    """A condition and its one parameter, for any number of values."""
    listed = list(values)
    if len(listed) == 1:
        return f"{column} = %s", listed[0]
    if _is_postgresql():
        return f"{column} = ANY(%s)", listed
    return f"{column} IN (SELECT value FROM json_each(%s))", json_text(listed)


def table_of(texts: Collection[str]) -> tuple[str, Any]:
    """A table with the column `value`, and its one parameter."""
    if len(texts) == 1:
        return "(SELECT CAST(%s AS TEXT) AS value)", next(iter(texts))
    if _is_postgresql():
        return "(SELECT unnest(CAST(%s AS TEXT[])) AS value)", list(texts)
    return "json_each(%s)", json_text(list(texts))


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def read(
    model: type[_Model],
    where: str,
    *parameters: Any,
    without: tuple[str, ...] = (),
    for_update: bool = False,
) -> list[_Model]:
    """As `filter` and `defer` would give them."""
    select, names, json_indexes = _selection(model, without)
    lock = " FOR UPDATE" if for_update and _is_postgresql() else ""
    found = []
    for row in run(f"{select} WHERE {where}{lock}", parameters):
        values = list(row)
        for index in json_indexes:
            values[index] = msgspec.json.decode(values[index])
        found.append(model.from_db(DEFAULT_DB_ALIAS, names, values))
    return found


def update(
    model: type[models.Model], fields: Mapping[str, Any], where: str, *parameters: Any
) -> None:
    assignments = ", ".join(f'"{name}" = %s' for name in fields)
    sql = f"UPDATE {model._meta.db_table} SET {assignments} WHERE {where}"
    run(sql, [*_stored(model, fields), *parameters])


def upsert(
    model: type[models.Model], key: Collection[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Insert a few rows, all with the same fields. With a `key`, they replace those that match."""
    if not rows:
        return
    columns = ", ".join(f'"{name}"' for name in rows[0])
    marks = ", ".join([f"({', '.join(['%s'] * len(rows[0]))})"] * len(rows))
    sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {marks}"
    if key:
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in rows[0] if name not in key)
        sql += f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
    run(sql, [value for row in rows for value in _stored(model, row)])


def _is_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def _bind_in_server(wrapper: Any) -> None:
    """Django's own cursor spells out every parameter, bytes in hex, and never prepares."""
    import psycopg

    connection = wrapper.db.connection
    connection.prepare_threshold = 2
    wrapper.cursor = psycopg.Cursor(connection)
    wrapper.cursor.format = psycopg.pq.Format.BINARY


def _stored(model: type[models.Model], fields: Mapping[str, Any]) -> list[Any]:
    as_json = _json_names(model)
    return [json_text(value) if name in as_json else value for name, value in fields.items()]


@cache
def _json_names(model: type[models.Model]) -> frozenset[str]:
    return frozenset(f.attname for f in model._meta.fields if isinstance(f, models.JSONField))


@cache
def _selection(
    model: type[models.Model], without: tuple[str, ...]
) -> tuple[str, list[str], list[int]]:
    names = [f.attname for f in model._meta.concrete_fields if f.attname not in without]
    as_json = _json_names(model)
    columns = (f'CAST("{name}" AS TEXT)' if name in as_json else f'"{name}"' for name in names)
    indexes = [index for index, name in enumerate(names) if name in as_json]
    return f"SELECT {', '.join(columns)} FROM {model._meta.db_table}", names, indexes
