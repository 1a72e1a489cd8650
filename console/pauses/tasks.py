from console.background import every
from console.celery import app
from console.pauses import services


@app.task
def end_expired_pauses() -> None:
    services.end_expired()


every(10, end_expired_pauses)
