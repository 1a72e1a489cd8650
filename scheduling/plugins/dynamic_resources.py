from scheduling.framework import Plugin


class DynamicResources(Plugin):
    """Accepted so that kube-scheduler's profiles carry over.

    It allocates nothing: UnsupportedConstraints holds every pod that has a resource claim.
    """

    name = "DynamicResources"
