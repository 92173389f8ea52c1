"""Importing optional packages."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, instead: str, needed_by: str) -> ModuleType:
    """`instead` is what a user can install or do, in place of installing the package itself."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(
            f"{needed_by} needs the package {module.replace('_', '-')}, which is not installed. "
            f"Install it, or {instead}.",
            name=module,
        ) from None
