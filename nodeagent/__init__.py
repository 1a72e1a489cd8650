"""The node agent: samples, reports, applies and restores. Standard library only."""

# The agent's image has no package metadata. A test holds this to the project's version.
VERSION = "0.1.0"
