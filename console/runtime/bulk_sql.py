"""Many rows in one statement, for SQLite and PostgreSQL, without a model instance for each."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection, models

from console.batches import batches

# Both databases take a statement with this many parameters.
_MOST_PARAMETERS = 999


def insert_rows(
    model: type[models.Model],
    columns: Sequence[str],
    rows: Sequence[Sequence[Any]],
    *,
    on_conflict: Mapping[str, str] | None = None,
) -> None:
    """With `on_conflict`, a row whose first column is taken replaces the stored one.

    It maps columns to the SQL of their new value, in terms of `stored` and `excluded`.
    """
    quote = connection.ops.quote_name
    head = f"INSERT INTO {quote(model._meta.db_table)} AS stored ({', '.join(map(quote, columns))})"
    tail = ""
    if on_conflict is not None:
        updates = ", ".join(
            f"{quote(column)} = {on_conflict.get(column, f'excluded.{quote(column)}')}"
            for column in columns[1:]
        )
        tail = f"ON CONFLICT ({quote(columns[0])}) DO UPDATE SET {updates}"
    placeholders = f"({', '.join(['%s'] * len(columns))})"
    # Not executemany: on SQLite it gives up the interpreter lock for each row, and then has to
    # win it back from a busy scheduler while it holds the database's write lock.
    with connection.cursor() as cursor:
        for batch in batches(rows, _MOST_PARAMETERS // len(columns)):
            cursor.execute(
                f"{head} VALUES {', '.join([placeholders] * len(batch))} {tail}",
                [value for row in batch for value in row],
            )
