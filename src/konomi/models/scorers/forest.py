"""Boosted trees as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from konomi.kernels import trees
from konomi.kernels.trees import LEAVES


class Forest(NamedTuple):
    """A row per tree, in the form that `kernels.trees` describes."""

    splits: np.ndarray  # int32
    thresholds: np.ndarray
    masks: np.ndarray  # uint32
    leaves: np.ndarray

    @classmethod
    def blank(cls, n_trees: int = 0) -> "Forest":
        shape = n_trees, LEAVES - 1
        masks, leaves = np.full(shape, 2**LEAVES - 1, np.uint32), np.zeros((n_trees, LEAVES), np.float32)
        return cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32), masks, leaves)

    @classmethod
    def of(cls, roots: list[dict[str, Any]]) -> "Forest":
        """From the nested nodes that LightGBM's `dump_model` gives."""
        forest = cls.blank(len(roots))

        def place(node: dict[str, Any], tree: int, first: int) -> int:
            """Put in this subtree, whose leftmost leaf is number `first`, and return the number after its last."""
            if "leaf_value" in node:
                forest.leaves[tree, first] = node["leaf_value"]
                return first + 1
            middle = place(node["left_child"], tree, first)
            threshold = np.float32(node["threshold"])
            if float(threshold) > node["threshold"]:  # rounded down, it divides float32 features just as it did
                threshold = np.nextafter(threshold, np.float32(-np.inf))
            at = tree, middle - 1  # one split lies between each two neighbouring leaves
            forest.splits[at], forest.thresholds[at] = node["split_feature"], threshold
            forest.masks[at] ^= np.uint32((1 << middle) - (1 << first))
            return place(node["right_child"], tree, middle)

        for tree, root in enumerate(roots):
            place(root, tree, 0)
        return forest

    def predict(self, features: np.ndarray) -> np.ndarray:
        """For each column of features x cases."""
        return trees.predict(features, *self)
