"""The tables as a set of migrations leaves them, which need not be this version's set."""

from collections.abc import Iterable
from typing import Any

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Field, Model
from django.utils.crypto import salted_hmac

MigrationKey = tuple[str, str]
# Not migrations, but console.schema's notes on them.
_NOTES_APP = "harmless"


def applied_migrations() -> list[MigrationKey]:
    """Empty unless the database is Loadline's."""
    applied = sorted(MigrationRecorder(connection).applied_migrations())
    return applied if ("runtime", "0001_initial") in applied else []


def known_migrations() -> set[MigrationKey]:
    return set(MigrationLoader(None).graph.nodes)


def unknown_migrations(migrations: Iterable[MigrationKey]) -> list[str]:
    unknown = set(migrations) - known_migrations()
    return sorted(f"{app}.{name}" for app, name in unknown if app != _NOTES_APP)


def create_tables(migrations: list[MigrationKey]) -> None:
    executor = MigrationExecutor(connection)
    whole = executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True)
    plan = [step for step in whole if (step[0].app_label, step[0].name) in migrations]
    executor.migrate([], plan=plan)
    for app, name in migrations:
        if app == _NOTES_APP:
            executor.recorder.record_applied(app, name)


def models_by_table(migrations: list[MigrationKey]) -> dict[str, type[Model]]:
    nodes = [key for key in migrations if key[0] != _NOTES_APP]
    state = MigrationLoader(None).project_state(nodes)  # type: ignore[arg-type]
    return {m._meta.db_table: m for m in state.apps.get_models(include_auto_created=True)}


def fields_by_column(model: type[Model]) -> "dict[str, Field[Any, Any]]":
    return {field.column: field for field in model._meta.concrete_fields if field.column}


def key_check() -> str:
    return salted_hmac("loadline.backup", "", algorithm="sha256").hexdigest()[:16]
