"""`loadline up`: everything, on a real cluster."""

import os
from pathlib import Path

import click

from console.cli import options
from console.cli.errors import BadInput, Failure


@click.command("up")
@options.kubeconfig
@options.host
@options.port
@click.option(
    "--data-dir",
    type=options.FOLDER,
    envvar="LOADLINE_DATA_DIR",
    help="Holds the database, broker and key. Default: ~/.local/share/loadline.",
)
@click.option(
    "--mode",
    type=click.Choice(["observe", "enforce"], case_sensitive=False),
    default="observe",
    help="The mode of a new database.",
)
@click.option("--policy", type=options.EXISTING_FILE, help="Policy documents for a new database.")
@click.option(
    "--web-workers", type=click.IntRange(1, 64), default=2, help="Processes that serve HTTP."
)
@click.option(
    "--webhook-url",
    metavar="https://HOST:PORT",
    help="Serve the admission webhook there, and register it.",
)
@click.option("--webhook-host", help="Address that the webhook listens on. Default: the URL's.")
@click.option(
    "--injection-label",
    "injection_labels",
    metavar="KEY",
    multiple=True,
    help="A namespace label that acts as loadline-injection does. May be repeated.",
)
@click.option(
    "--load-source",
    "load_sources",
    metavar="NAME",
    multiple=True,
    help="For nodes without the agent: prometheus, metrics-server or koordinator. "
    "May be repeated; the first that has a node's load wins.",
)
@click.option("--prometheus-url", metavar="URL", help="The Prometheus to read load from.")
@click.option("--prometheus-token-file", type=options.EXISTING_FILE, help="Its bearer token.")
@click.option("--prometheus-ca-file", type=options.EXISTING_FILE, help="Its CA, as PEM.")
def command(
    kubeconfig: Path | None,
    host: str,
    port: int,
    data_dir: Path | None,
    mode: str,
    policy: Path | None,
    web_workers: int,
    webhook_url: str | None,
    webhook_host: str | None,
    injection_labels: tuple[str, ...],
    load_sources: tuple[str, ...],
    prometheus_url: str | None,
    prometheus_token_file: Path | None,
    prometheus_ca_file: Path | None,
) -> None:
    """Run the console, the scheduler and the workers on a real cluster."""
    from console.cli import data_folder, services, startup
    from console.cli.source_options import export_sources
    from console.cli.webhook_options import open_webhook
    from console.environment import default_data_dir
    from console.policies.files import read_documents
    from scheduling.policy import PolicyError

    try:
        documents = read_documents(policy) if policy else []
    except PolicyError as error:
        raise BadInput(str(error)) from None
    export_sources(load_sources, prometheus_url, prometheus_token_file, prometheus_ca_file)
    webhook_listener = open_webhook(webhook_url, webhook_host, list(injection_labels))
    listener = startup.listen(host, port)
    folder = data_folder.claim(data_dir or default_data_dir(), "up")
    os.environ.pop("LOADLINE_SIMULATED", None)
    if kubeconfig:
        os.environ["LOADLINE_KUBECONFIG"] = str(kubeconfig.resolve())
    startup.load_django(folder, host)

    from console.policies.services import seed
    from console.runtime.preflight import PreflightError, check_cluster, install_crds

    with startup.migrated_database():
        # Before seeding, so that a start that fails does not use up the one showing of the login.
        try:
            check_cluster()
        except PreflightError as error:
            raise (BadInput if error.is_bad_input else Failure)(str(error)) from None
        try:
            seed(mode, documents)
        except PolicyError as error:
            raise BadInput(f"{policy}: {error}") from None
        if problem := install_crds():
            click.echo(f"loadline: {problem}", err=True)
        startup.announce("Loadline", listener, startup.admin_password(renew=False))
    services.run(listener, web_workers, webhook_listener)
