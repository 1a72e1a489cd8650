"""The WSGI application, and how many threads its server must have."""

import os
from concurrent.futures import ThreadPoolExecutor
from wsgiref.types import WSGIApplication

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
_django = get_wsgi_application()

# These need Django to be set up.
from console.usage import admission, agent_lane  # noqa: E402


def _on_few_threads(served: WSGIApplication) -> WSGIApplication:
    """Django keeps a connection to the database for each thread that it has run on."""
    threads = ThreadPoolExecutor(settings.WEB_THREADS, "django")
    return lambda environ, start: threads.submit(served, environ, start).result()


THREADS = settings.WEB_THREADS + agent_lane.PLACES
application = agent_lane.with_agent_lane(admission.shedding(_on_few_threads(_django)))
