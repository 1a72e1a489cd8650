"""The node agent: samples, reports, applies and restores. Standard library only."""
