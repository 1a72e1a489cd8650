from django.contrib.sessions.backends.db import SessionStore

from console.background import every
from console.celery import app


@app.task
def forget_ended_sessions() -> None:
    SessionStore.clear_expired()


every(3600, forget_ended_sessions)
