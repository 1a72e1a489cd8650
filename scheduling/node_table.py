"""The cluster's nodes as columns, so that a plugin handles all of them in one call."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from scheduling.columns import Columns, Floats, Indexes, Mask
from scheduling.constraints import NodeRules, NodeTerm, Taint, Toleration, is_tolerated
from scheduling.grouping import discard
from scheduling.node import Node
from scheduling.pod import Pod
from scheduling.selectors import Requirement

_Result = TypeVar("_Result")
_MAX_CACHED_RESULTS = 1024


class Domains(NamedTuple):
    """The nodes grouped by one label's value. Code 0 is for nodes without the label."""

    codes: Indexes
    code_of: dict[str | None, int]
    labelled: Mask

    @classmethod
    def of(cls, values: Iterable[str | None]) -> "Domains":
        code_of: dict[str | None, int] = {None: 0}
        codes = np.array([code_of.setdefault(each, len(code_of)) for each in values], np.intp)
        return cls(codes, code_of, codes > 0)

    def totals(self, per_node: Floats) -> Floats:
        """Sum a column by domain. Nodes without the label form no domain, and total zero."""
        # Most columns count one workload's pods, and so are nearly all zeros.
        rows = (per_node != 0).nonzero()[0]
        summed = np.bincount(self.codes[rows], per_node[rows], len(self.code_of))
        totals = summed.astype(float, copy=False)
        totals[0] = 0
        return totals

    def total_around(self, per_node: Floats) -> Floats:
        """For each node, a column's sum over that node's domain."""
        return self.totals(per_node).take(self.codes)

    def satisfying(self, requirement: Requirement) -> Mask:
        if requirement.operator in ("In", "NotIn"):
            listed = np.zeros(len(self.code_of), bool)
            listed[[self.code_of[each] for each in requirement.values if each in self.code_of]] = 1
            admitted = listed if requirement.operator == "In" else ~listed
        else:
            admitted = np.array([requirement.admits(each) for each in self.code_of])
        return admitted.take(self.codes)


class NodeTable:
    """One row a node. Rows move when a node is removed, so hold them for one cycle only.

    `allocatable[resource]` and `requested[resource]` are columns for any resource name;
    `requested["pods"]` counts pods.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.allocatable = Columns()
        self.requested = Columns()
        self.scored_requested = Columns()
        self._stamps = Columns()
        self._column_sets = [self.allocatable, self.requested, self.scored_requested, self._stamps]
        # Counts changes to any row.
        self.version = 0
        self._cache: dict[Hashable, Any] = {}
        # By key, lazily kept columns and the version that they reflect.
        self._derived: dict[Hashable, tuple[Columns, int]] = {}
        # By image, its size on each node that holds it.
        self._image_holders: dict[str, dict[str, int]] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def new_columns(self) -> Columns:
        """Return an empty set of columns whose rows follow this table's."""
        columns = Columns()
        for _ in self.nodes:
            columns.append_row()
        self._column_sets.append(columns)
        return columns

    def put(self, node: Node) -> None:
        row = self.row_of.get(node.name)
        old_images = {} if row is None else self.nodes[row].image_bytes
        if row is None:
            row = self.row_of[node.name] = len(self.nodes)
            self.nodes.append(node)
            for columns in self._column_sets:
                columns.append_row()
            self._cache.clear()
        old = self.nodes[row]
        self.nodes[row] = node
        if (old.labels, old.taints, old.unschedulable) != (
            node.labels,
            node.taints,
            node.unschedulable,
        ):
            self._cache.clear()
        self._file_images(node.name, old_images, node.image_bytes)
        self.touch(row)
        for resource in {*old.allocatable, *node.allocatable}:
            self.allocatable[resource][row] = node.allocatable.get(resource, 0)

    def remove(self, name: str) -> None:
        row = self.row_of.pop(name)
        self._file_images(name, self.nodes[row].image_bytes, {})
        last = self.nodes.pop()
        if last.name != name:
            self.nodes[row] = last
            self.row_of[last.name] = row
        for columns in self._column_sets:
            columns.remove_row(row)
        self._cache.clear()

    def charge(self, row: int, pod: Pod, sign: int) -> None:
        """Add a pod's requests to a row, or with sign -1 take them off."""
        resources = pod.resources
        self.touch(row)
        self.requested["pods"][row] += sign
        for resource, amount in resources.requests.items():
            self.requested[resource][row] += sign * amount
        for resource in ("cpu", "memory"):
            self.scored_requested[resource][row] += sign * resources.scored_requests.get(
                resource, 0
            )

    def touch(self, row: int) -> None:
        """Note that a node, its pods or its load changed."""
        self.version += 1
        self._stamps["version"][row] = self.version

    def touched_since(self, version: int) -> Indexes:
        return (self._stamps["version"] > version).nonzero()[0]

    def cached(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Keep a result that follows from the nodes' names, labels, taints and cordons alone."""
        cache = self._cache
        result = cache.pop(key) if key in cache else compute()
        cache[key] = result
        if len(cache) > _MAX_CACHED_RESULTS:
            del cache[next(iter(cache))]
        return cast(_Result, result)

    def derived(self, key: Hashable, compute: Callable[[Indexes], Mapping[str, Floats]]) -> Columns:
        """Columns that follow from each node's own state, computed for rows touched since last.

        They cost nothing until asked for, and are then kept for good, so use few keys.
        """
        columns, version = self._derived.get(key) or (self.new_columns(), 0)
        self._derived[key] = columns, version
        if version != self.version and len(rows := self.touched_since(version)):
            for name, values in compute(rows).items():
                columns[name][rows] = values
        self._derived[key] = columns, self.version
        return columns

    def everywhere(self) -> Mask:
        return np.ones(len(self), bool)

    def domains(self, label_key: str) -> Domains:
        return self.cached(
            ("domains", label_key),
            lambda: Domains.of(node.labels.get(label_key) for node in self.nodes),
        )

    def image_bytes(self, image: str) -> Floats | None:
        """The image's size on each node that holds it; None if none does."""

        def compute() -> Floats | None:
            holders, sizes = self._image_holders.get(image, {}), np.zeros(len(self))
            sizes[[self.row_of[name] for name in holders]] = list(holders.values())
            return sizes if sizes.any() else None

        return self.cached(("image", image), compute)

    def holder_count(self, image: str) -> int:
        return len(self._image_holders.get(image, ()))

    def only(self, rows: Indexes | list[int]) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[rows] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        """The nodes of these names; one that is not in the table is passed over."""
        return self.only([self.row_of[name] for name in names if name in self.row_of])

    def labelled(self, requirements: Iterable[Requirement]) -> Mask:
        """The nodes whose labels meet every requirement."""
        mask = self.everywhere()
        for each in requirements:
            mask &= self.domains(each.key).satisfying(each)
        return mask

    def in_any_term(self, terms: Iterable[NodeTerm]) -> Mask:
        mask = ~self.everywhere()
        for term in terms:
            if term.labels or term.names:
                matching = self.labelled(term.labels)
                for each in term.names:
                    names = self.cached("names", lambda: Domains.of(n.name for n in self.nodes))
                    matching &= names.satisfying(each)
                mask |= matching
        return mask

    def admitted_by(self, rules: NodeRules) -> Mask:
        """The nodes that a pod's selector and required node affinity allow. Do not modify it."""

        def compute() -> Mask:
            mask = self.labelled(rules.selector.requirements)
            return mask if rules.required is None else mask & self.in_any_term(rules.required)

        return self.cached(("admitted", rules.selector, rules.required), compute)

    def untolerated(
        self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
    ) -> Floats | None:
        """Count each node's untolerated taints of these effects; None if there are none at all."""

        def compute() -> Floats | None:
            counts = np.zeros(len(self))
            for taint, rows in self.cached("taints", self._rows_by_taint).items():
                if taint.effect in effects and not is_tolerated(taint, tolerations):
                    counts[rows] += 1
            return counts if counts.any() else None

        return self.cached(("untolerated", tolerations, effects), compute)

    def _file_images(self, name: str, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        for image, _ in old.items() ^ new.items():
            self._cache.pop(("image", image), None)
            if image in new:
                self._image_holders.setdefault(image, {})[name] = new[image]
            else:
                discard(self._image_holders, image, name)

    def _rows_by_taint(self) -> dict[Taint, list[int]]:
        rows: dict[Taint, list[int]] = {}
        for row, node in enumerate(self.nodes):
            for taint in node.taints:
                rows.setdefault(taint, []).append(row)
        return rows
