from console.gangs.publishing import observe, publish
from console.runtime.controllers import Controller, register_controller

register_controller(Controller("publishing gangs' status", 2, observe, publish))
