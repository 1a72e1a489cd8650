"""SQL for what runs with every report, where building a query costs more than running it.

Statements are written to suit both databases. PostgreSQL plans each once for a connection.
"""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models

__all__ = ["Writes", "json_text", "one_of", "read", "run", "table_of", "update", "upsert"]

_Model = TypeVar("_Model", bound=models.Model)
_Rows = Sequence[Mapping[str, Any]]
_Statement = tuple[str, list[Any]]
_CURSORS_KEPT = 48
_local = threading.local()


def run(sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Return the rows, if any. Select a JSON column as CAST(column AS TEXT)."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql":
        return _run_prepared(database, sql, parameters)
    with database.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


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
    model: type[models.Model],
    fields: Mapping[str, Any],
    where: str,
    *parameters: Any,
    returning: str = "",
) -> list[tuple[Any, ...]]:
    sql, values = _update(model, fields, where, parameters)
    return run(f"{sql} RETURNING {returning}" if returning else sql, values)


def upsert(model: type[models.Model], key: Collection[str], rows: _Rows) -> None:
    """Insert a few rows, all with the same fields. With a `key`, they replace those that match."""
    if rows:
        run(*_upsert(model, key, rows))


class Writes:
    """Changes to different rows, which PostgreSQL gets as one statement."""

    def __init__(self) -> None:
        self._statements: list[_Statement] = []

    def update(
        self, model: type[models.Model], fields: Mapping[str, Any], where: str, *parameters: Any
    ) -> None:
        self._statements.append(_update(model, fields, where, parameters))

    def upsert(self, model: type[models.Model], key: Collection[str], rows: _Rows) -> None:
        self._statements.append(_upsert(model, key, rows))

    def send(self) -> None:
        statements, self._statements = self._statements, []
        if len(statements) > 1 and _is_postgresql():
            *firsts, (last, _) = statements
            parts = ", ".join([f"w{index} AS ({sql})" for index, (sql, _) in enumerate(firsts)])
            statements = [(f"WITH {parts} {last}", [v for _, values in statements for v in values])]
        for statement in statements:
            run(*statement)


def _update(
    model: type[models.Model], fields: Mapping[str, Any], where: str, parameters: Sequence[Any]
) -> _Statement:
    assignments = ", ".join([f'"{name}" = %s' for name in fields])
    sql = f"UPDATE {model._meta.db_table} SET {assignments} WHERE {where}"
    return sql, [*_stored(model, fields), *parameters]


def _upsert(model: type[models.Model], key: Collection[str], rows: _Rows) -> _Statement:
    columns = ", ".join([f'"{name}"' for name in rows[0]])
    marks = ", ".join([f"({', '.join(['%s'] * len(rows[0]))})"] * len(rows))
    sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {marks}"
    if key:
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in rows[0] if name not in key)
        sql += f" ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"
    return sql, [value for row in rows for value in _stored(model, row)]


def _is_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def _run_prepared(database: Any, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Django's own cursor spells out every parameter, bytes in hex, and never prepares."""
    database.close_if_health_check_failed()
    database.ensure_connection()
    if getattr(_local, "connection", None) is not database.connection:
        _local.connection = database.connection
        _local.cursor_for = lru_cache(_CURSORS_KEPT)(partial(_new_cursor, database.connection))
    with database.wrap_database_errors:
        sql, cursor = _local.cursor_for(sql)
        wrap = database.make_debug_cursor if database.queries_logged else database.make_cursor
        wrap(cursor).execute(sql, parameters)
        rows: list[tuple[Any, ...]] = cursor.fetchall() if cursor.pgresult.nfields else []
    cursor.pgresult.clear()
    return rows


def _new_cursor(connection: Any, sql: str) -> tuple[str, Any]:
    """A cursor keeps its converters for as long as it is given the very same string."""
    import psycopg

    connection.prepare_threshold = 2
    cursor = psycopg.Cursor(connection)
    cursor.format = psycopg.pq.Format.BINARY
    return sql, cursor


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
