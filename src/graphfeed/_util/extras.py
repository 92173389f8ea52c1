"""Importing optional packages."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(
            f"{needed_by} needs the package {module.replace('_', '-')}, which is not installed. "
            f"Install it, or graphfeed[{extra}].",
            name=module,
        ) from None
