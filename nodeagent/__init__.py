"""The node agent: sample, report, apply, restore. Standard library only."""

__all__: list[str] = []
