"""`loadline migrate`: the database's part of a start, by itself."""

from pathlib import Path

import click

from console.cli import options


@click.command("migrate")
@options.data_dir
@options.wait_for_database
def command(data_dir: Path | None, wait_seconds: int) -> None:
    """Bring the database up to this version. Any number may run at once."""
    from console.cli import data_folder, output, startup

    with output.errors_in_log_format():
        startup.load_django(data_folder.claim(data_dir, "up"))
        with startup.migrated_database(wait_seconds):
            output.say("The database is up to date.")
