"""`loadline login`: the way back in, for whoever can reach the database."""

import os
from pathlib import Path

import click

from console.cli import options
from console.cli.errors import BadInput
from console.cli.startup import load_django, migrated_database
from console.environment import default_data_dir


@click.command()
@click.argument("name", default="admin")
@click.option("--admin", is_flag=True, help="Make it an admin, creating it if need be.")
@click.option(
    "--data-dir",
    type=options.FOLDER,
    envvar="LOADLINE_DATA_DIR",
    help="The installation's data folder. Default: as for `loadline up`.",
)
def command(name: str, admin: bool, data_dir: Path | None) -> None:
    """Give the login NAME (admin by default) a new password, enable it and lift its lockout."""
    folder = (data_dir or default_data_dir()).expanduser()
    if not (os.environ.get("DATABASE_URL") or (folder / "loadline.sqlite3").is_file()):
        raise BadInput(f"{folder} holds no database: pass --data-dir, or set DATABASE_URL")
    load_django(folder, "127.0.0.1")
    with migrated_database():
        password, role = _reset(name, make_admin=admin or name == "admin")
    click.echo(f"  username: {name}\n  password: {password}\n  role: {role}")


def _reset(name: str, *, make_admin: bool) -> tuple[str, str]:
    from django.core.exceptions import ValidationError
    from django.db import transaction
    from django.http import Http404

    from console.accounts import users
    from console.accounts.access import Actor, membership_of

    actor = Actor("command line", "admin")
    try:
        with transaction.atomic():
            if make_admin and not users.all_users().filter(username=name).exists():
                return users.create_user(actor=actor, name=name, role="admin"), "admin"
            changes = {"disabled": False, **({"role": "admin"} if make_admin else {})}
            user = users.change_user(actor=actor, name=name, changes=changes)
            return users.reset_password(actor=actor, name=name), membership_of(user).role or "none"
    except Http404 as error:
        raise BadInput(f"{error} Add --admin to create it.") from None
    except ValidationError as error:
        raise BadInput(f"NAME {error.messages[0]}") from None
    except users.Refused as error:
        raise BadInput(str(error)) from None
