from console.reservations.keeper import Keeper
from console.runtime.controllers import register_steward

register_steward("keeping reservations", Keeper)
