"""Loadline's Django project.

Its interfaces are the commands, routes and documents. Every module is internal, and may change.
"""

__all__: list[str] = []
