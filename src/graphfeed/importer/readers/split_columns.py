"""Which columns of a split's file hold its ids, and which one marks its rows."""

import re

from graphfeed.errors import DatasetError
from graphfeed.importer import masks
from graphfeed.tables.headings import find_id, position, required
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import Picks, TableFile
from graphfeed.tables.reporting import first_few, warn
from graphfeed.tables.table import Table

_ANY_MASK = re.compile(
    r"masks?|(is_?)?(selected|included?|member|chosen)|keep|use|flag|in_?(split|set)"
)
_NAMES_SPLITS = re.compile(r"(data_?)?(split|set|subset|part|partition|fold|phase|stage)(_?name)?")
_OF_SPLITS = re.compile(r"train|test|split")
_WORDS = {"true", "false", "yes", "no"}


def with_header(source: TableFile, start: str) -> TableFile:
    """Among words such as True and test, a header stands out only by what it says."""
    line, options = start.partition("\n")[0].lower(), source.options
    cells = re.findall(r"[\w.-]+", line)
    named = bool(re.fullmatch(r'("")?[,;\t]"?\w+"?', line))  # pandas' or R's, over an index
    named |= any(masks.split_of_mask(cell) or cell in ("mask", "split") for cell in cells)
    flags = [cell for cell in cells if masks.split_of_flag(cell)]
    named |= len(flags) > 1 or any(not masks.usual_name(cell) for cell in flags)
    prose = len(cells) > 1 and not re.search("[,;|\t]", line) and not all(map(_is_heading, cells))
    if (
        not named
        or prose
        or line[0] in "#%"
        or (options.header, options.skip_lines) != (None, None)
    ):
        return source
    return source._replace(options=options.updated({"header": True, "skip_lines": 0}))


def _is_heading(cell: str) -> bool:
    return bool(masks.split_of_mask(cell) or masks.split_of_flag(cell))


def _marks(name: str, values: set[str], split: str, nameless: bool) -> str | None:
    """The split whose mask the column is, "" if it could mark any, or None if it marks none."""
    if not values:  # the first rows may be in no split
        return masks.split_of_mask(name) or ("" if name in ("mask", "split") else None)
    if values <= masks.TRUE | masks.FALSE or masks.split_of_mask(name):
        own = masks.split_of_mask(name) or masks.split_of_flag(name)
        if split and re.fullmatch(rf"(i[sn]_)?{re.escape(split.lower())}(_?mask)?", name):
            return split
        return own or ("" if nameless or _ANY_MASK.fullmatch(name) else None)
    words = not any(re.fullmatch(r"[-\d.]+", value) for value in values)
    likely = split.lower() in values or any(map(masks.usual_name, values))
    by_name = words and (
        name == "split" or (likely and (nameless or _NAMES_SPLITS.fullmatch(name)))
    )
    return "" if by_name or all(map(masks.usual_name, values)) else None


def pick_columns(
    split: str,
    id_names: list[str],
    others: dict[str, bool],
    table: Table,
    names: list[str],
    options: Options,
) -> Picks:
    """`others` gets the columns that are passed over, and whether each seems to mark splits."""
    if table.width == 1:
        plain = not table.headings or not (masks.split_of_mask(names[0]) or names[0] == "mask")
        return ([0], []) if plain or options.id_column == names[0] else ([], [0])
    indexed = table.headings[:1] == [""]
    alone = table.width == 2 and indexed
    at = find_id(names)
    if options.id_column and not alone:
        at = required(names, options.id_column, table.path)
    dropped = {position(names, name) for name in options.drop_columns}
    values = {
        column: {str(cell).lower() for cell in cells if cell not in (None, "")}
        for column, cells in enumerate(table.sample())
        if column != at and column not in dropped and (column or (table.headings and not indexed))
    }
    nameless = table.width == 2 and (not table.headings or (alone and len(table.sample()[0]) > 2))
    found = {c: _marks(names[c], own, split, nameless) for c, own in values.items()}
    marks = {column: own for column, own in found.items() if own is not None}
    if at is None:
        at = find_id(names, id_names)
    if at is None:
        rest = [column for column in range(table.width) if column not in {*marks, *dropped}]
        rest = rest[indexed:] or rest
        if len(rest) > 1 or not (marks or alone or dropped):
            raise DatasetError(
                f"a split lists one id a row, but {table.path!r} has the columns "
                f"{first_few(names)}. Name the ids with id_column=."
            )
        at = next(iter(rest), None)
    for column in values.keys() - marks.keys() - {at}:
        name, own = names[column], values[column]
        numbers = all(map(str.isdigit, own))
        named = (numbers and _NAMES_SPLITS.fullmatch(name)) or _OF_SPLITS.search(name)
        others[name] = bool(own and (own <= _WORDS or named or any(map(_OF_SPLITS.search, own))))
    chosen = _chosen(marks, names, split, table.path, at is not None)
    for column in chosen if at is not None and not (alone and not options.id_column) else ():
        guessed = not marks[column] and not re.fullmatch("masks?", names[column])
        if guessed and values[column] <= masks.TRUE | masks.FALSE and not values[column] <= _WORDS:
            warn(
                f"the column {names[column]!r} of {table.path!r} is taken for a mask, so only its "
                "rows with a 1 count. If so, call it 'mask'; if not, list it in drop_columns=."
            )
    return [] if at is None else [at], chosen


def _chosen(
    marks: dict[int, str], names: list[str], split: str, path: str, has_ids: bool
) -> list[int]:
    """The one column that says which rows are in the split, or none if they all are."""
    fitting = [at for at, own in marks.items() if own and masks.same_split(own, split)]
    fitting = fitting or [at for at, own in marks.items() if not own]
    if not fitting and not masks.usual_name(split):
        fitting = list(marks)
    if len(fitting) == 1 or not marks:
        return fitting
    which = f"which of the columns {first_few([names[at] for at in marks])} of {path!r}"
    if masks.usual_name(split) or not has_ids or not split:
        raise DatasetError(
            f"it is unclear {which} marks the split {split or 'of seeds'!r}. Name a split after "
            "its column, or leave columns out with drop_columns=."
        )
    warn(f"it is unclear {which} marks the split {split!r}, so every row is taken")
    return []
