from django.apps import AppConfig


class RolloutsConfig(AppConfig):
    name = "console.rollouts"

    def ready(self) -> None:
        from console.policies.signals import document_changed
        from console.rollouts.services import follow_change

        document_changed.connect(follow_change)
