"""The two ways in which a command ends badly. `main` prints either as one line."""

import click


class Failure(click.ClickException):
    """The input was fine, but the work could not be done."""

    exit_code = 1


class BadInput(click.ClickException):
    """The message names the file or option, the field and the fix."""

    exit_code = 2
