import time

from django.apps import AppConfig

PROCESS_STARTED_AT = time.time()


class RuntimeConfig(AppConfig):
    name = "console.runtime"
