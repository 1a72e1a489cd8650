"""Whether this build can use a database that a newer one has migrated.

In a rolling upgrade old pods run, and restart, beside new ones. An old build cannot judge a
migration that it has never seen, so the build that applies one notes whether it is harmless.
"""

from django.db import connection, migrations
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.operations.base import Operation

# The notes are rows of Django's own table, which passes over an app that it does not know.
_NOTES_APP = "harmless"
_UNSEEN_BY_QUERIES = (migrations.AddIndex, migrations.RemoveIndex, migrations.AlterModelOptions)


def unreadable_migrations() -> list[str]:
    """Applied by a newer build, and not noted as harmless to older ones."""
    loader = MigrationExecutor(connection).loader
    applied = set(loader.applied_migrations)
    unknown = applied - loader.disk_migrations.keys()
    names = (f"{app}.{name}" for app, name in unknown if app != _NOTES_APP)
    return sorted(name for name in names if (_NOTES_APP, name) not in applied)


def note_harmless_migrations() -> None:
    """Call before migrating, so that a migration is never seen without its note."""
    executor = MigrationExecutor(connection)
    if not (applied := executor.loader.applied_migrations):
        return
    for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if (_NOTES_APP, str(migration)) not in applied and all(
            map(is_harmless, migration.operations)
        ):
            executor.recorder.record_applied(_NOTES_APP, str(migration))


def is_harmless(operation: Operation) -> bool:
    """An older build must still insert without a new column, and delete without a new cascade."""
    if isinstance(operation, migrations.CreateModel):
        return not any(field.is_relation for _, field in operation.fields)
    if isinstance(operation, migrations.AddField):
        field = operation.field
        fills_itself = field.null or (field.has_db_default() and not field.unique)
        return fills_itself and not field.is_relation
    return isinstance(operation, _UNSEEN_BY_QUERIES)
