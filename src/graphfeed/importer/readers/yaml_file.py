"""A YAML file that a stranger may have written."""

from typing import Any

from graphfeed.errors import DatasetError
from graphfeed.io.input_file import InputFile
from graphfeed.tables.decoding import whole_text

_MOST_REPEATS = 100_000


def read_yaml(file: InputFile, key: str) -> tuple[Any, list[tuple[str, str]]]:
    """The document, and each value of `key` with the `name` beside it or "".

    Those are taken from the text, and so include any that a repeated key hides in the document.
    """
    import yaml

    text, found = whole_text(file), dict[tuple[str, str], None]()
    try:
        nodes, budget = [yaml.compose(text, yaml.SafeLoader)], len(text) + _MOST_REPEATS
        while nodes:
            node, budget = nodes.pop(), budget - 1
            if budget < len(nodes):
                raise ValueError(f"its aliases repeat more than {_MOST_REPEATS:,} values")
            if isinstance(node, yaml.SequenceNode):
                nodes += node.value[::-1]
            elif isinstance(node, yaml.MappingNode):
                nodes += [each for pair in node.value[::-1] for each in pair]
                plain = [(k.value, v.value) for k, v in node.value if isinstance(v.value, str)]
                name = next((value for own, value in plain if own == "name"), "")
                found |= {(value, name): None for own, value in plain if own == key}
        return yaml.safe_load(text), list(found)
    except RecursionError:
        problem = "it is nested too deeply"
    except (AttributeError, LookupError, TypeError, ValueError, yaml.YAMLError) as error:
        problem = repr(" ".join(str(error).split())[:300])  # YAML's errors repeat the user's text
    raise DatasetError(f"{file.path!r} cannot be read as YAML: {problem}")
