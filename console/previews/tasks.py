from console.previews.steward import Previewer
from console.runtime.controllers import register_steward

register_steward("previewing policy changes", Previewer)
