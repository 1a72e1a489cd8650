from scheduling.framework import Plugin


class NodeName(Plugin):
    """Accepted so that kube-scheduler's profiles carry over.

    It has nothing to check: a pod that names its node is bound already, and is never queued.
    """

    name = "NodeName"
