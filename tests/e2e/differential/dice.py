"""Seeded draws, and the small vocabulary that makes drawn objects meet each other."""

import random

from tests.support.kube_objects import HOSTNAME

ZONE = "topology.kubernetes.io/zone"
GPU = "example.com/gpu"
NAMESPACES = ["default", "red", "blue"]
PRIORITIES = [-5, 0, 10, 100, 1000]
NODE_LABELS = {ZONE: ["a", "b", "c"], "rack": ["1", "2", "3"], "disk": ["ssd", "hdd"]}
POD_LABELS = {"app": ["web", "db", "cache"], "rev": ["1", "2"]}
NAMESPACE_LABELS = {"team": ["x", "y"]}
TOPOLOGY_KEYS = [HOSTNAME, ZONE, "rack"]
IMAGE_MEBIBYTES = {"web:latest": 310, "db:1": 870, "host:5000/big:latest": 2400, "tiny:1": 9}


THEMES = ["mixed", "volumes", "affinity", "mixed", "spread", "disks", "scores"]


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.theme = THEMES[seed % len(THEMES)]

    def odds(self, probability, *themes):
        """A cluster with a theme is full of one kind of constraint, so that rare clashes occur."""
        if self.theme in themes:
            return 0.75
        return probability if self.theme == "mixed" else probability / 2

    def chance(self, probability):
        return self.random() < probability

    def some(self, options, most=2):
        """One to `most` different options."""
        options = list(options)
        return self.sample(options, self.randint(1, min(most, len(options))))

    def several(self, draw, most=2):
        return [draw() for _ in range(self.randint(1, most))]

    def fields(self, **options):
        """Each keyword is (probability, a list to choose from or a function to call)."""
        return {
            name: source() if callable(source) else self.choice(source)
            for name, (probability, source) in options.items()
            if self.chance(probability)
        }

    def namespace(self):
        return self.choices(NAMESPACES, [6, 2, 1])[0]

    def labels(self, vocabulary, probability=0.85):
        return self.fields(**{key: (probability, values) for key, values in vocabulary.items()})

    def one_label(self, vocabulary):
        key = self.choice(list(vocabulary))
        return {key: self.choice(vocabulary[key])}

    def expression(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"])
        values = self.some(vocabulary[key]) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    def selector(self, vocabulary=POD_LABELS):
        if self.chance(0.07):
            return {}
        if self.chance(0.6):
            return {"matchLabels": self.one_label(vocabulary)}
        return {"matchExpressions": self.several(lambda: self.expression(vocabulary))}


def api_object(api_version, kind, name, namespace=None, *, metadata=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
