from console.runtime.controllers import Controller, register_controller
from console.webhook.registration import HEAL_EVERY_SECONDS, heal, injected_namespaces

register_controller(
    Controller("registering the webhook", HEAL_EVERY_SECONDS, injected_namespaces, heal)
)
