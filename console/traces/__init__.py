"""Traces on disk: a folder with pods.csv and usage.csv."""

from console.traces.reading import read_trace
from console.traces.table import TraceError
from console.traces.writing import write_trace

__all__ = ["TraceError", "read_trace", "write_trace"]
