from scheduling.framework import Binding, ClusterWriter, Plugin


class DefaultBinder(Plugin):
    """Binds through the API server."""

    name = "DefaultBinder"

    def bind(self, binding: Binding, api: ClusterWriter) -> bool:
        api.bind(binding.pod, binding.node_name, binding.annotations)
        return True
