"""Dataset wrappers that change each sample as it is read."""

from graphfeed.interop.marking import mark
from graphfeed.samples.marking_transforms import (
    SetBlockListLazyFeatures,
    SetPairGraphLazyFeatures,
    SetSubgraphLazyFeatures,
)
from graphfeed.samples.shuffled_negatives import ShuffleNegatives
from graphfeed.samples.transform import Map, Transform

# Compatibility aliases: the pickles of release 04ea458 look for these here.
from graphfeed.samples.transform import _blank, _Iterable, _MapStyle, _SizedIterable  # noqa: F401  # isort: skip

__all__ = [
    "Map",
    "SetBlockListLazyFeatures",
    "SetPairGraphLazyFeatures",
    "SetSubgraphLazyFeatures",
    "ShuffleNegatives",
    "Transform",
    "mark",
]
