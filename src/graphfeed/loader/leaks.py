"""Keeps propagated features from showing samples the edges that they were drawn without."""

from graphfeed._util.messages import warn_caller
from graphfeed.errors import FeatureError
from graphfeed.graph.lineage import Lineage
from graphfeed.samples.provenance import exposures_of

_SEEN = "was propagated over every edge of its graph"
_SHOWN = {
    "time": "the future. Attach the features as they were, and sample one more hop.",
    "exclude": "the very edges that are to be predicted. Attach the features as they were; or "
    "propagate over, and sample from, a subset that lacks those edges, and leave out exclude=.",
    "mask": "the edges that it hides. Propagate over, and sample from, a graph without those.",
}


def check_propagated(name: str, graphs: tuple[Lineage, ...], dataset: object) -> None:
    """`graphs` are those that the feature `name` was propagated over."""
    doubt = None
    for sampled, hides in exposures_of(dataset) if graphs else ():
        if hides:
            raise FeatureError(
                f"{name} {_SEEN}, but the samples are drawn with {hides}=, so it could show them "
                f"{_SHOWN.get(hides, 'what that hides.')}"
            )
        answers = [sampled and graph.within(sampled) for graph in graphs]
        if False in answers:
            raise FeatureError(
                f"{name} {_SEEN}, but the samples are drawn from an edge_subset with fewer, so it "
                "would show them the held-out edges. Propagate over that subset."
            )
        if sampled is None:
            doubt = "they do not say how they were drawn"
        elif None in answers:
            doubt = "they are drawn from another graph"
        elif hides is None:
            doubt = "their sampler is not one of graphfeed's, or leaves out an edge type"
    if doubt:
        warn_caller(
            f"{name} {_SEEN}, and it cannot be told whether the samples may see them all, since "
            f"{doubt}. If they must not see the future or held-out edges, this is a leak."
        )
