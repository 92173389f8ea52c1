"""What a file's first bytes say it is, and the formats that an import names but does not read."""

import re

from graphfeed.errors import DatasetError
from graphfeed.io.input_file import HEAD_BYTES, InputFile
from graphfeed.tables import decoding
from graphfeed.tables.array_layouts import kind_of
from graphfeed.tables.read_options import Options

_ZIP = b"PK\x03\x04"
_EDGE_LIST = "then save networkx.to_pandas_edgelist(graph) as CSV"
_SAVE = "save the edges as CSV or .npy, and each feature as .npy"
_XML = r"(?:\s|<(?:\?|!(?!--))[^>]*>|<!--(?:[^-]|-(?!->))*-->)*<"
_RDF = r"(?:<[^\s<>]+>|_:\w+)"

#: Each format's start, its name, and how to convert it. The patterns see bytes as Latin-1.
_BINARY = [
    ("MATLAB 5.0 MAT", "a MATLAB file", f"Load it with scipy.io.loadmat, and {_SAVE}"),
    ("MATLAB 7.3 MAT", "a MATLAB file in HDF5's format", f"Open it with h5py, and {_SAVE}"),
    ("\x89HDF\r\n", "an HDF5 file", f"Open it with h5py, and {_SAVE}"),
    ("SQLite format 3\0", "an SQLite database", "Export each table as CSV or Parquet"),
    (".{8}DUCK.\0\0\0", "a DuckDB database", "Export each table as Parquet"),
    (
        "PK\x03\x04.{26}[^\0]{0,255}/data\\.pkl|\x80\x02\x8a\nl\xfc\x9cF",
        "a PyTorch file, and so a pickle, which can run code",
        f"If you trust it, load it with torch.load, and {_SAVE}",
    ),
    ("\x80[\x02-\x05]", "a pickle, which can run code", f"If you trust it, load it, and {_SAVE}"),
    ("[?]\xa1\xb4\x46\xf0\x4f\x2e\xdd", "DGL's graph file", f"Use dgl.load_graphs, and {_SAVE}"),
    ("\xe2\x9b\xbe gt", "graph-tool's file", f"Use graph_tool.load_graph, and {_SAVE}"),
    ("(RD[XA][23]\n)?X\n\0\0\0", "R's data file", "Load it in R, and save it with write.csv"),
    ("Obj\x01", "an Avro file", "Convert it to Parquet"),
    ("ORC\n?[\0-\x08]", "an ORC file", "Read it with pyarrow.orc, and save it as Parquet"),
]
_TEXT = [
    (f"{_XML}graphml[\\s>]", "GraphML", f"Load it with networkx.read_graphml, {_EDGE_LIST}"),
    (f"{_XML}gexf[\\s>]", "GEXF", f"Load it with networkx.read_gexf, {_EDGE_LIST}"),
    (
        rf'(?:[ \t]*(?:#.*)?\n)*[ \t]*(?:{_RDF}[ \t]+<[^\s<>]+>[ \t]+(?:{_RDF}|").*[.;,][ \t]*$'
        rf"|@?(?:prefix\s+[\w.-]*:|base)\s*<)|{_XML}rdf:RDF",
        "RDF, as N-Triples, Turtle or XML",
        "Load it with rdflib, and save its triples as CSV with the header head,relation,tail",
    ),
    (r"\s*<(?:\?xml|!doctype html|html)[\s>]", "XML or HTML", "Save its content as CSV"),
    (
        r"(?:[ \t]*(?:(?:#|creator|version|comment).*)?\n)*[ \t]*graph\s*\[",
        "GML",
        f"Load it with networkx.read_gml, {_EDGE_LIST}",
    ),
    (
        r"(?:[ \t]*(?:(?:%|\*network).*)?\n)*[ \t]*\*vertices\s+\d",
        "in Pajek's format",
        f"Load it with networkx.read_pajek, {_EDGE_LIST}",
    ),
    (
        r"(?:\s|(?://|#).*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:strict\s+)?(?:di)?graph"
        r'(?:\s+\w+|\s*"[^"]*")?\s*\{',
        "in Graphviz's DOT format",
        f"Load it with networkx.nx_pydot.read_dot, {_EDGE_LIST}",
    ),
    (
        r"(?:c(?:[ \t].*)?\n|\n)*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s*$",
        "in DIMACS format",
        "Keep the lines that start with 'e' or 'a', without that letter",
    ),
    (r"\s*nodedef>", "in GDF format", "Save the lines from 'edgedef>' on as a CSV file"),
    (r"\s*dl[\s,]+n\s*=", "in UCINET's DL format", "Load it with igraph, and save its edges"),
    (
        r"(?:[ \t]*(?:#.*)?\n)*LEDA\.GRAPH",
        "in LEDA's format",
        f"Use networkx.read_leda, {_EDGE_LIST}",
    ),
    (r">>(?:graph|sparse)6<<", "graph6 or sparse6", f"Load it with networkx, {_EDGE_LIST}"),
    (
        r'\s*\{(?=[\s\S]*?"(?:(?:nodes|links|edges)"\s*:\s*\[\s*\{|multigraph"\s*:\s*[tf]))',
        "a graph in node-link JSON or the like",
        f"Load it with json.load and networkx.node_link_graph, {_EDGE_LIST}",
    ),
    (
        r"version https://git-lfs",
        "a Git LFS pointer, which stands in for the data",
        "Fetch the data with git lfs pull",
    ),
]
_METIS = "in METIS format, where line i lists the neighbours of node i", "Save one edge a line"


def first_text(file: InputFile, options: Options) -> str:
    """How a text starts, or "" for a binary table. Any other format is refused by its name."""
    if kind_of(file, raw=False) not in ("raw", ".npz"):
        return ""
    arrays = file.head.startswith(_ZIP) and b".npy" in file.head[:1024]
    head = file.head if arrays else decoding.first_bytes(file)
    for pattern, name, advice in _BINARY:
        if re.match(pattern, head[:1024].decode("latin-1"), re.S):
            raise _refusal(file, name, advice)
    if head.startswith(_ZIP):
        return ""
    text = head.decode(decoding.encoding_of(head, options.encoding), "replace").lstrip("\ufeff")
    text = re.sub("\r\n?", "\n", text)
    # Whoever says how to take the lines apart knows that the file serves as a table.
    if options.separator is None and options.src is None and options.skip_lines is None:
        if _is_metis(text, file.path, whole=len(head) < HEAD_BYTES):
            raise _refusal(file, *_METIS)
        for pattern, name, advice in _TEXT:
            if re.match(pattern, text, re.I | re.M):
                raise _refusal(file, name, advice)
    return text


def _is_metis(text: str, path: str, whole: bool) -> bool:
    """It has no mark, but starts with the numbers of nodes and edges. Most lists have even rows."""
    named = re.search(r"\.(metis|graph)(\.\w+)?$", path)
    if not (named or whole):
        return False
    rows = [line.split() for line in text.splitlines() if not line.startswith("%")]
    if not rows or not re.fullmatch(r"\d{1,18}( \d{1,18}){1,3}", " ".join(rows[0])):
        return False
    (nodes, edges), widths = map(int, rows[0][:2]), [len(row) for row in rows[1:]]
    uneven = len(set(widths[: None if whole else -1]) - {0}) > 1
    fits = whole and len(widths) == nodes and sum(widths) == 2 * edges
    return (fits or uneven) if named else (fits and uneven)


def _refusal(file: InputFile, name: str, advice: str) -> DatasetError:
    return DatasetError(f"{file.path!r} is {name}. An import does not read that. {advice}.")
