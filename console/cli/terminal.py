"""Text for the person who ran a command."""

from collections.abc import Sequence

import click


def printable(text: str) -> str:
    """Names come from files and from agents, and must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def note(text: str) -> None:
    click.echo(f"loadline: note: {printable(text)}", err=True)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("   ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
