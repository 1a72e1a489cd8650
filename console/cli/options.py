"""Options that several commands share."""

from pathlib import Path

import click

host = click.option("--host", default="127.0.0.1", help="Address to listen on.")
port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    help="Port to listen on; 0 takes a free one.",
)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
kubeconfig = click.option(
    "--kubeconfig",
    type=EXISTING_FILE,
    help="Default: KUBECONFIG, ~/.kube/config or the pod's service account.",
)
