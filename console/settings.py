"""Django settings, read from the environment."""

import os
from pathlib import Path

import dj_database_url

_PACKAGE_DIR = Path(__file__).resolve().parent


def _shipped_dir(name: str) -> Path:
    """A wheel carries templates and static files inside the package; a checkout, beside it."""
    packaged = _PACKAGE_DIR / f"_{name}"
    return packaged if packaged.is_dir() else _PACKAGE_DIR.parent / name


DATA_DIR = Path(os.environ.get("LOADLINE_DATA_DIR", ".data")).resolve()
SIMULATED = os.environ.get("LOADLINE_SIMULATED") == "1"
KUBECONFIG = os.environ.get("LOADLINE_KUBECONFIG") or None
ADMIN_TOKEN = os.environ.get("LOADLINE_ADMIN_TOKEN") or None

DEBUG = False
SECRET_KEY = os.environ["LOADLINE_SECRET_KEY"]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "console.accounts",
    "console.policies",
    "console.nodes",
    "console.decisions",
    "console.usage",
    "console.agents",
    "console.reports",
    "console.runtime",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "console.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_shipped_dir("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_shipped_dir("static")]
WHITENOISE_USE_FINDERS = True

DATABASES = {"default": dj_database_url.config(default=f"sqlite:///{DATA_DIR}/loadline.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
LOGIN_URL = "/login/"

CELERY_BROKER_URL = os.environ.get("CELERY_BROKER_URL", f"sqla+sqlite:///{DATA_DIR}/broker.sqlite3")
