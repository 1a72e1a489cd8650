import numpy as np

from scheduling.framework import MAX_SCORE, Cycle, Floats, Plugin, Rows

# Below the first, an image is quick to pull anyway; the second, per container, earns full marks.
_NEGLIGIBLE_BYTES = 23 * 2**20
_FULL_MARKS_BYTES = 1000 * 2**20


class ImageLocality(Plugin):
    """Prefers nodes that already hold the pod's images."""

    name = "ImageLocality"

    def score(self, cycle: Cycle, rows: Rows) -> Floats | None:
        held: Floats | None = None
        for image in cycle.pod.images:
            has_tag = image.rfind(":") > image.rfind("/")
            sizes = cycle.nodes.image_bytes(image if has_tag else f"{image}:latest")
            if sizes is not None:
                # A rare image counts for less, or its few holders would draw every replica.
                counted = np.floor(sizes[rows] * (np.count_nonzero(sizes > 0) / len(sizes)))
                held = counted if held is None else held + counted
        if held is None:
            return None
        span = _FULL_MARKS_BYTES * len(cycle.pod.images) - _NEGLIGIBLE_BYTES
        above: Floats = (held - _NEGLIGIBLE_BYTES).clip(0.0, float(span))
        return np.floor(above * MAX_SCORE / span)
