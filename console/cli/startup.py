"""The steps that `up` and `demo` share before their services start."""

import errno
import fcntl
import gc
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import django
from django.core.management import call_command
from django.db import DatabaseError, connection

from console.cli.errors import BadInput, Failure
from console.environment import BadSetting

_ADMIN_NAME = "admin"
_SET_UP_LOCK_ID = int.from_bytes(b"loadline")


def listen(host: str, port: int, port_option: str = "--port") -> socket.socket:
    """Take the port first and hold it, so that requests wait out a restart of the web server."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError):
        raise BadInput(f"--host {host!r} is no address: try 127.0.0.1 or 0.0.0.0") from None
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise BadInput(f"--host {host} is not an address of this machine") from None
        cause = os.strerror(error.errno or errno.EINVAL).lower()
        fault = f"cannot listen on {host} port {port} ({cause}): change {port_option}"
        raise Failure(fault) from None


def load_django(data_dir: Path, host: str) -> None:
    os.environ.update(
        DJANGO_SETTINGS_MODULE="console.settings",
        LOADLINE_DATA_DIR=str(data_dir),
        LOADLINE_HOST=host,
    )
    os.environ.pop("LOADLINE_ROLE", None)
    # numpy's thread pool would only spin: no array here is large enough to share out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing makes little garbage and many collections. `services.run` turns this back on.
    gc.disable()
    try:
        django.setup()
    except BadSetting as error:
        raise BadInput(str(error)) from None
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}; check the data folder") from None


@contextmanager
def migrated_database() -> Iterator[None]:
    """Migrate, then run the block, while any other start on this database waits."""
    try:
        with _set_up_lock():
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
            yield
    except DatabaseError as error:
        name = connection.settings_dict["NAME"]
        raise Failure(f"cannot use the database {name}: {error}") from None


@contextmanager
def _set_up_lock() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_SET_UP_LOCK_ID])
        try:
            yield
        finally:
            connection.close()
        return
    path = f"{connection.settings_dict['NAME']}.lock"
    try:
        lock = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
    except OSError as error:
        raise BadInput(f"cannot write {path} ({error.strerror}): check its folder") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def admin_password(*, renew: bool) -> str | None:
    """Make the admin login and return its password; None if there are logins to leave alone."""
    from django.contrib.auth.models import User

    from console.accounts.services import create_login

    return create_login(_ADMIN_NAME, "admin") if renew or not User.objects.exists() else None


def announce(title: str, listener: socket.socket, password: str | None) -> None:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    host = f"[{address}]" if ":" in address else address
    lines = [f"{title} is at http://{host}:{port}/"]
    if password:
        lines += [f"  username: {_ADMIN_NAME}", f"  password: {password}"]
    click.echo("\n".join(lines))
