"""`import_dataset`: read the files, assemble what they hold, and write it."""

import re
from collections.abc import Mapping
from typing import TypeVar

from graphfeed._util.aliases import StorageOptions
from graphfeed._util.arguments import whole_number
from graphfeed.dataset.dataset import Dataset
from graphfeed.errors import DatasetError
from graphfeed.graph.names import ETYPE, NTYPE, EdgeType
from graphfeed.importer import dataset_writer
from graphfeed.importer.assembly import assemble
from graphfeed.importer.earlier_import import Earlier
from graphfeed.importer.file_roles import edge_type, labelled, one_of_types
from graphfeed.importer.inputs import Inputs, shown
from graphfeed.importer.masks import add_implied_splits
from graphfeed.importer.mirroring import add_mirrors
from graphfeed.importer.readers.edge_lists import read_edges
from graphfeed.importer.readers.feature_files import read_features
from graphfeed.importer.readers.graphbolt import read_graphbolt
from graphfeed.importer.readers.konect import is_bipartite
from graphfeed.importer.readers.library_folder import LibraryFolder
from graphfeed.importer.readers.matrix_market import find_tables
from graphfeed.importer.readers.node_tables import read_nodes
from graphfeed.importer.readers.ogb import read_ogb
from graphfeed.importer.readers.splits import read_splits
from graphfeed.importer.readers.tu import read_tu
from graphfeed.io.artifact import DATASET, check_folder
from graphfeed.io.remote import open_folder
from graphfeed.io.urls import Url
from graphfeed.tables.read_options import Options
from graphfeed.tables.reading import TableFile
from graphfeed.tables.reporting import note

_Path = TypeVar("_Path", bound=Url)
_Lists = dict[EdgeType, list[TableFile]]


def import_dataset(
    edges: object,
    out: Url,
    *,
    nodes: object = None,
    features: object = None,
    edge_features: object = None,
    splits: object = None,
    split_column: str | None = None,
    undirected: bool = False,
    self_loops: bool = False,
    seed: int = 0,
    numbered_like: Dataset | Url | None = None,
    overwrite: bool = False,
    allow_outside: bool = False,
    file_options: Mapping[_Path, Mapping[str, object]] | None = None,
    progress: bool | None = None,
    storage_options: StorageOptions | None = None,
    **options: object,
) -> Dataset:
    r"""Turn edge lists and tables, or an OGB, TU or GraphBolt folder, into a dataset.

    A table is text, Parquet, Arrow or a NumPy file, and its content tells which. It may be remote,
    compressed, or a folder of numbered parts. The nodes of each type are numbered from 0 in the
    order of their original ids. Where a file can be read in two ways, the import stops and names
    the option that settles it.

    Args:
        edges: An edge list, a list of them, or a dict of either by edge type. Its further columns
            become edge features. It may also be an adjacency matrix, a .npz file with a whole
            graph, or one folder in OGB's, TU's or GraphBolt's layout.
        out: The dataset's folder, local or remote.
        nodes: A table with a column of ids, or a dict of tables by node type. Each other column
            becomes a node feature.
        features: Node features by name. Each is a file, an array, a tensor or a storage, or a dict
            of those by node type. A file may hold an array, a table or JSON.
        edge_features: The same for edges, with one row for each edge in the order of its list.
        splits: Splits by name. Each is a list or a file of original ids, a boolean mask, or a share
            such as `0.8` or `"80%"`, which is drawn from the nodes that no other split has. It may
            be a dict of those by type. A name such as `"edges:train"` splits the edges. Where
            none is given, features with names like `train_mask` are the splits.
        split_column: A column of the node table or the edge list that names each row's split.
        undirected: Whether to add each edge's reverse, which reads the same features. A list that
            already has every reverse gets none.
        self_loops: Whether to add a loop to each node that has none. Its features are 1.
        seed: Decides the splits that are drawn.
        numbered_like: An earlier dataset or its folder, which may be `out`. Its ids and classes
            keep their numbers, and new ones come after them. A node that has gone stays, with no
            edges and zero features. Samples of that dataset accept this one's node features.
        overwrite: Whether to replace a dataset that is already at `out`.
        allow_outside: Whether a GraphBolt folder's `metadata.yaml` may name files outside of that
            folder, by their paths or through links. Pass it only for a folder that you trust.
        file_options: Options for single files, by path. They take the place of the common ones.
        progress: Whether to show progress bars. By default, a terminal or a notebook gets them.
        storage_options: Arguments for the client of a remote file system.
        **options: How to read the files. Each option that is left out is worked out from the file.

    Keyword Args:
        separator (str): What stands between fields, such as `";"`, `"tab"` or `"space"`.
        header (bool): Whether the first row holds the columns' names.
        skip_lines (int): How many lines stand above the header or the rows.
        encoding (str): The encoding of text that has no byte-order mark. The default is UTF-8.
        decimal (str): The decimal mark, `"."` or `","`.
        date_order (str): The order of day, month and year in dates that do not show it: `"dmy"`,
            `"mdy"` or `"ymd"`.
        comments (str): The characters that start a comment, by default `"#%"`. `""` means none.
        quote (str): The quotation mark, which is by default the double one. `""` means none.
        names (list[str]): Names for the columns of an edge list.
        src (str): The column of the edges' sources, by its name or as in `"col1"`. In a matrix
            whose rows are the two ends, it is `"row1"`. Give it together with `dst`.
        dst (str): The column of the edges' destinations.
        id_column (str): The column of a table's ids. `""` joins a feature file by position.
        columns (list[str]): The columns, or the one array, to take from a feature file.
        text_columns (list[str]): Columns that hold classes, although they look like numbers.
        drop_columns (list[str]): Columns to leave out.
        text_ids (bool): Whether the ids are texts, although they look like numbers.
        fill (float): The value for an empty cell among numbers, and for a node without a row.
            A missing date becomes NaN instead.
        row_order (str): Whose row `i` of an array is: the node with the id `i` (`"id"`), the node
            in row `i` of the node table (`"table"`), or the `i`-th smallest id (`"sorted"`).
        json_lists (str): Whether lists in JSON are feature `"ids"` or vectors of `"values"`.

    Returns:
        The dataset, opened. After a failure, `out` is as it was.

    Raises:
        DatasetError: A file is malformed or ambiguous. The message gives its line or row.
        StoreExistsError: `out` holds a store, or holds a dataset and `overwrite` is false.

    Example:
        ```python
        from pathlib import Path

        Path("edges.csv").write_text("src,dst,weight\nann,bob,0.5\nbob,cy,2\n")
        Path("people.csv").write_text("id,age\ncy,31\nann,54\nbob,27\n")
        data = gf.import_dataset("edges.csv", "people", nodes="people.csv", splits={"test": ["cy"]})
        assert data.ndata["age"].fetch(data.splits["test"]).tolist() == [31]
        ```
    """
    folder, seed = open_folder(out, storage_options), whole_number(seed, "seed", None)
    by_file = {shown(url): own for url, own in (file_options or {}).items()}
    inputs = Inputs(
        Options().updated(options), storage_options, progress, by_file, bool(allow_outside)
    )
    check_folder(folder, DATASET, overwrite)
    earlier = Earlier.of(numbered_like, storage_options)
    lists = _with_two_sides(inputs, _edge_lists(inputs, edges))
    splits_before = len(inputs.splits)
    for etype, files in lists.items():
        read_edges(inputs, etype, files, split_column)
    tables: dict[str, list[TableFile]] = {}
    for label, url in labelled(nodes):
        ntype = one_of_types(label, inputs.ntypes, "node", f"={shown(url)!r}")
        tables.setdefault(ntype, []).extend(find_tables(inputs, url))
    for ntype, files in tables.items():
        read_nodes(inputs, ntype, files, split_column)
    if split_column is not None and len(inputs.splits) == splits_before:
        raise DatasetError(f"no node table or edge list has values in a column {split_column!r}")
    read_features(inputs, features, edge_features)
    read_splits(inputs, splits)
    add_implied_splits(inputs)
    for etype in inputs.symmetric:
        if not undirected or etype[0] != etype[2]:
            add_mirrors(inputs, etype)
    inputs.check_options_were_used()
    made = {"undirected": bool(undirected), "self_loops": bool(self_loops)}
    contents = assemble(inputs, earlier, seed=seed, **made)
    dataset_writer.write(folder, contents, made, overwrite, progress)
    return Dataset(out, storage_options)


def _edge_lists(inputs: Inputs, given: object) -> _Lists:
    """The files of each relation. A folder in another library's layout is read at once."""
    lists: _Lists = {}
    if not (urls := list(labelled(given))):
        raise DatasetError("an import needs an edge list")
    for label, url in urls:
        if label is not None or not _read_library_folder(inputs, url):
            lists.setdefault(edge_type(label), []).extend(inputs.find(url, edges=True))
        elif len(urls) > 1:
            raise DatasetError(f"{shown(url)!r} is a whole dataset; import it by itself")
    if (ETYPE in lists and len(lists) > 1) or len({NTYPE in etype for etype in lists}) > 1:
        raise DatasetError("give each edge list a type, as SOURCE:RELATION:DESTINATION=FILE")
    return lists


def _with_two_sides(inputs: Inputs, lists: _Lists) -> _Lists:
    """A list that calls itself bipartite, and was given no node types, gets two."""
    (etype, files), *others = lists.items() or [(ETYPE, [])]
    if others or etype[0] != NTYPE or not files:
        return lists
    if not all(is_bipartite(inputs.start_of(each)) for each in files):
        return lists
    note(f"{files[0].file.path!r} is bipartite, so its nodes get the types 'left' and 'right'")
    return {("left", "to" if etype == ETYPE else etype[1], "right"): files}


def _read_library_folder(inputs: Inputs, url: Url) -> bool:
    """Whether `url` is one. Any other folder must hold the parts of one edge list."""
    folder = open_folder(url, inputs.storage_options)
    if not (entries := folder.entries("")) or (folder.remote and folder.stat("")):
        return False
    if DATASET.manifest in entries:
        raise DatasetError(f"{folder.name!r} is a dataset already")
    if any(read(LibraryFolder(folder, inputs)) for read in (read_graphbolt, read_tu, read_ogb)):
        return True
    names = [name for name, size in entries.items() if size and name[0] not in "._"]
    # Spark, Dask and Hive name their parts with numbers, and perhaps with a random id.
    stems = {re.sub(r"[0-9a-f-]*[0-9][0-9a-f-]*", "0", name) for name in names}
    if len(stems) > 1 or len({name.rpartition(".")[2] for name in names}) > 1:
        raise DatasetError(
            f"{folder.name!r} is not in OGB's, TU's or GraphBolt's layout, and its files are "
            "not the numbered parts of one edge list. Name the edge lists themselves."
        )
    return False
