"""For commands that work on the database of an installation, and must not start a new one."""

import gc
import os
from pathlib import Path

from console.cli.errors import BadInput
from console.cli.startup import load_django
from console.environment import BadSetting, default_data_dir


def folder_of(data_dir: Path | None) -> Path:
    try:
        return (data_dir or default_data_dir()).expanduser()
    except BadSetting as error:
        raise BadInput(str(error)) from None


def has_database(folder: Path) -> bool:
    return bool(os.environ.get("DATABASE_URL")) or (folder / "loadline.sqlite3").is_file()


def open_existing(data_dir: Path | None) -> None:
    folder = folder_of(data_dir)
    if not has_database(folder):
        raise BadInput(f"{folder} holds no database: pass --data-dir, or set DATABASE_URL")
    load_django(folder, "127.0.0.1")
    gc.enable()
