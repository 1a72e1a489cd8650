"""The WSGI application, for a web server that is run apart from `loadline up`."""

import os

from django.core.wsgi import get_wsgi_application

from console.usage.admission import shedding

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")

application = shedding(get_wsgi_application())
