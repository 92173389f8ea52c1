"""What people call their splits, and the features that are masks of them."""

import re

import numpy as np

from graphfeed._util.aliases import Array
from graphfeed.graph.names import AnyType
from graphfeed.importer.inputs import Inputs, Split, report_left_out
from graphfeed.tables.rows import Rows

_WORD = "train(?:ing)?|val(?:id(?:ation)?)?|dev|test(?:ing)?"
_MASK = re.compile(rf"(?:(?:node|edge)_)?(?:({_WORD})[ ._-]?masks?|masks?[ ._-]?({_WORD}))_?(\d*)")
_FLAG = re.compile(rf"(?:i[sn][ ._-]?)?({_WORD})(?:[ ._-]?set)?")
_OF_IDS = "(?:idx|ids?|index|indices|nids?|nodes)"
_IDS = re.compile(rf"({_WORD})(?:_?{_OF_IDS})?|{_OF_IDS}_?({_WORD})")
TRUE = frozenset(("true", "t", "yes", "y", "1", "1.0"))
FALSE = frozenset(("false", "f", "no", "n", "0", "0.0"))


def usual_name(name: str) -> str | None:
    """ "train", "valid" or "test", for any spelling of those."""
    if not re.fullmatch(_WORD, name := name.lower()):
        return None
    return {"tr": "train", "te": "test"}.get(name[:2], "valid")


def same_split(one: str, other: str) -> bool:
    return (usual_name(one) or one.lower()) == (usual_name(other) or other.lower())


def split_of_mask(name: str) -> str | None:
    """The split that a name like `train_mask` stands for. `train_mask_2` is `2/train`."""
    found = _MASK.fullmatch(name.lower())
    return found and f"{found[3]}/" * bool(found[3]) + (found[1] or found[2])


def split_of_flag(name: str) -> str | None:
    """The same for `is_train` or `train`, which could be the name of any feature."""
    found = _FLAG.fullmatch(name.lower())
    return found and found[1]


def split_of_ids(name: str) -> str | None:
    """The same for `train_idx`."""
    found = _IDS.fullmatch(name.lower())
    return found and (found[1] or found[2])


def as_mask(rows: Rows) -> Array | None:
    """None unless every value says yes or no. An empty cell says no."""
    if rows.classes is not None:
        words = [str(each).lower() for each in rows.classes]
        if not set(words) <= TRUE | FALSE:
            return None
        return np.isin(rows.whole(), [at for at, word in enumerate(words) if word in TRUE])
    values = rows.whole()
    plain = values.dtype.kind in "biuf" and ((values == 0) | (values == 1)).all()
    return values.astype(np.bool_) if plain else None


def by_column(name: str, masks: Array) -> dict[str, Array]:
    """Several masks side by side are so many ways to split, named as in `0/train`."""
    if masks.ndim == 1 or masks.shape[1] == 1:
        return {name: masks.reshape(-1)}
    return {f"{number}/{name}": mask for number, mask in enumerate(masks.T)}


def add_implied_splits(inputs: Inputs) -> None:
    """Masks stay features, and are splits too unless their nodes or edges are split otherwise."""
    found, asked = list(inputs.implied), {(split.part, split.type) for split in inputs.splits}
    flags = {key: name for key in inputs.columns if (name := split_of_flag(key[2]))}
    trained = {key[:2] for key, name in flags.items() if usual_name(name) == "train"}
    for key, column in inputs.columns.items():
        name = split_of_mask(key[2]) or (flags.get(key) if key[:2] in trained else None)
        if not name or key[:2] in asked or len(column.rows.shape) > 2:
            continue
        masks = as_mask(column.rows)
        for own, mask in by_column(name, masks).items() if masks is not None else ():
            members = mask if column.ids is None else column.ids.only(mask)
            found.append(Split(own, key[0], key[1], members, column.path))
    parts = {split.name: split.part for split in inputs.splits}
    names, taken = set(parts), set[tuple[str, AnyType]]()
    for split in sorted(found, key=lambda each: each.part != "node"):
        name, free = split.name, (split.part, split.type) not in asked
        if free and parts.setdefault(name, split.part) != split.part:
            name = f"{split.part}s/{name}"
        if free and name not in names and (name, split.type) not in taken:
            taken.add((name, split.type))
            inputs.splits.append(split._replace(name=name))
        elif any(split is each for each in inputs.implied):  # no feature holds it
            report_left_out(split.path, "split", [name], ", since another takes its place")
