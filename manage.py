#!/usr/bin/env python
"""Django's command line, for development."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")
    os.environ.setdefault("LOADLINE_DATA_DIR", os.path.join(os.path.dirname(__file__), ".data"))
    execute_from_command_line(sys.argv)
