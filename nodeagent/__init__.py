"""The node agent: samples, reports, applies and restores. Standard library only.

Its interface is the `loadline-agent` command. Every module is internal, and may change.
"""

__all__: list[str] = []

# The agent's image has no package metadata. A test holds this to the project's version.
VERSION = "0.1.0"
