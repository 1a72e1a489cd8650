"""The pure core: a snapshot goes in and decisions come out."""

__all__: list[str] = []
