"""From the flags of `graphfeed sample` to a sampler."""

import graphfeed as gf
from graphfeed.cli.seed_flags import Flags
from graphfeed.importer.file_roles import one_of_types
from graphfeed.sampling.builtin import LayeredSampler

_SHADOW = {"fanouts", "replace", "weights"}
_LAYERS = _SHADOW | {"time", "strategy", "disjoint", "untimed"}
_LINKS = {"negatives", "corrupt", "exclude"}
_TAKES = {
    "neighbor": _LAYERS,
    "hop": _LAYERS,
    "labor": {"fanouts"},
    "shadow": _SHADOW,
    "link": _LAYERS | _LINKS,
    "link-hop": _LAYERS | _LINKS | {"layout"},
    "link-labor": {"fanouts"} | _LINKS,
    "link-shadow": _SHADOW | _LINKS,
    "saint": {"walk_length"},
    "cluster": {"parts"},
}


def make_sampler(kind: str, data: gf.Dataset, flags: Flags) -> gf.Sampler:
    names = sorted(set[str]().union(*_TAKES.values()))
    given = {n: flags[n] for n in names if flags[n] is not None and flags[n] is not False}
    if unused := [name for name in given if name not in _TAKES[kind]]:
        raise ValueError(f"--{unused[0].replace('_', '-')} has no effect on --sampler {kind}")
    if kind == "saint":
        return gf.SAINTSampler(given.get("walk_length", 2))
    if kind == "cluster":
        if "parts" not in given:
            raise ValueError("--sampler cluster needs --parts")
        return gf.ClusterGCNSampler(given["parts"])
    try:
        fanouts = [int(each) for each in given.pop("fanouts", "10,10").split(",")]
    except ValueError:
        raise ValueError("--fanouts takes whole numbers between commas, as in 10,10") from None
    for name in given.keys() & {"weights", "time"}:
        if given[name] not in data.topology.ndata:
            given[name] = data.edata.entries(given[name])[0]["name"]
    if "untimed" in given:
        types = data.topology.relations
        given["untimed"] = [
            one_of_types(t, types, "edge", "--untimed") for t in given["untimed"].split(",")
        ]
    classes: dict[str, type] = {
        "hop": gf.HopSampler,
        "labor": gf.LaborSampler,
        "shadow": gf.ShaDowKHopSampler,
    }
    layers = classes.get(kind.removeprefix("link-"), gf.NeighborSampler)
    sampler: LayeredSampler = layers(
        fanouts, **{name: given[name] for name in given.keys() & _LAYERS}
    )
    if not kind.startswith("link"):
        return sampler
    style = {name: given[name] for name in given.keys() & {"corrupt", "layout"}}
    count, exclude = given.get("negatives", 1), given.get("exclude", "reverse")
    negatives = gf.Negatives(count, **style) if count or style else 0
    return gf.LinkSampler(sampler, negatives, None if exclude == "none" else exclude)
