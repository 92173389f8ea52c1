"""Dataset wrappers that change each sample as it is read, mostly to mark its features."""

from graphfeed.interop.marking import mark
from graphfeed.samples.marking_transforms import (
    SetBlockListLazyFeatures,
    SetPairGraphLazyFeatures,
    SetSubgraphLazyFeatures,
)
from graphfeed.samples.transform import Map, Transform

# Compatibility aliases: the pickles of release 04ea458 look for these here.
from graphfeed.samples.transform import _blank, _Iterable, _MapStyle, _SizedIterable  # noqa: F401  # isort: skip

__all__ = [
    "Map",
    "SetBlockListLazyFeatures",
    "SetPairGraphLazyFeatures",
    "SetSubgraphLazyFeatures",
    "Transform",
    "mark",
]
