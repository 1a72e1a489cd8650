"""The product's settings, on a scratch data folder."""

import atexit
import os
import shutil
import tempfile

_data_dir = tempfile.mkdtemp(prefix="loadline-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
os.environ["LOADLINE_DATA_DIR"] = _data_dir
os.environ["LOADLINE_SECRET_KEY"] = "only-for-tests-" * 4
# A developer's own servers must never be what the tests write to.
for _name in ("DATABASE_URL", "CELERY_BROKER_URL"):
    os.environ.pop(_name, None)

from console.settings import *  # noqa: E402, F403

ALLOWED_HOSTS = ["testserver", "localhost", "127.0.0.1"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
