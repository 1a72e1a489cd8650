"""Loadline's Django project. Its interfaces are the commands and routes, not its modules."""

__all__: list[str] = []
