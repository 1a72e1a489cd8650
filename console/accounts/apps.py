from importlib import import_module

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "console.accounts"

    def ready(self) -> None:
        import_module("console.accounts.sign_in_events")
