"""The pure core: a snapshot goes in and decisions come out.

Its interface is `scheduling.framework`, for plugins. Every other module is internal, and may
change.
"""

__all__ = ["framework"]
