from console.runtime.controllers import Controller, register_controller, register_steward
from console.tenants.fit import Fitter
from console.tenants.publishing import observe, publish

register_controller(
    Controller("recording tenants' figures", 2, observe, lambda states, _: publish(states))
)
register_steward("trying pods for fit", Fitter)
