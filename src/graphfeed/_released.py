"""Compatibility aliases: the modules of release 04ea458 under the names that its pickles hold."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGES = ("core", "datasets", "datasets.tables")

#: Each moved module that a pickle may name or a program may import, and where it is now.
MODULES = {
    "core.ahead": "_runtime.parallel",
    "core.arguments": "_util.arguments",
    "core.block": "graph.block",
    "core.datasets": "samples.epochs",
    "core.dtypes": "_util.dtypes",
    "core.edges": "graph.edges",
    "core.errors": "errors",
    "core.extras": "_util.extras",
    "core.fingerprints": "graph.fingerprints",
    "core.frames": "graph.frames",
    "core.graph": "graph.graph",
    "core.helpers": "_runtime.parallel",
    "core.ids": "graph.ids",
    "core.kernel": "_runtime.kernel",
    "core.marks": "graph.marks",
    "core.meter": "samples.meter",
    "core.names": "graph.names",
    "core.openmp": "_runtime.openmp",
    "core.pool": "_runtime.pool",
    "core.progress_bar": "_runtime.progress_bar",
    "core.random": "_runtime.random",
    "core.structure": "graph.structure",
    "core.threads": "_runtime.executor",
    "core.units": "_util.messages",
    "datasets.dataset": "dataset.dataset",
    "datasets.id_map": "dataset.id_map",
    "datasets.importing": "importer.importing",
    "datasets.lookup": "tables.lookup",
    "datasets.small_graphs": "dataset.small_graphs",
    "datasets.tables.decoding": "tables.decoding",
    "datasets.tables.ids": "tables.id_column",
    "datasets.writing": "importer.dataset_writer",
    "features.base": "features.storage",
    "features.cells": "tables.cells",
    "features.file": "features.file_storage",
    "features.layouts": "tables.array_layouts",
    "features.listing": "io.file_series",
    "features.open": "features.opening",
    "features.spool": "io.spool",
    "features.table": "features.table_storage",
    "features.table_files": "tables.arrow_files",
    "interop.adapters": "interop.registry",
    "interop.base": "interop.adapter",
    "io.source": "io.input_file",
    "loader.packed": "loader.precollated",
    "sampling.base": "sampling.builtin",
    "sampling.relation": "topology.relation",
    "sampling.saved": "topology.saved",
    "sampling.topology": "topology.topology",
    "store.bits": "store.bit_writer",
    "store.cache": "store.shard_cache",
    "store.document": "io.document",
    "store.unpacking": "store.bit_reader",
}

#: By old module, the names that went elsewhere than the rest of it, or have changed.
NAMES = {
    "loader.packed": {"PackedDataset": "loader.precollated:Precollated"},
    "sampling.base": {"Sampler": "sampling.builtin:BuiltinSampler"},
    "sampling.seeds": {"SeedTable": "sampling.seed_table:SeedTable"},
    "core.threads": {"ForkSafeLock": "_runtime.locks:ForkSafeLock"},
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package == "graphfeed" and (old in MODULES or old in _PACKAGES):
            return ModuleSpec(name, self, is_package=old in _PACKAGES)
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        if old in _PACKAGES:
            return
        new = import_module(f"graphfeed.{MODULES[old]}")
        if old not in NAMES:
            sys.modules[module.__name__] = new
            return
        vars(module).update({k: v for k, v in vars(new).items() if not k.startswith("__")})
        vars(module).update({name: old_names(old)(name) for name in NAMES[old]})


def old_names(old: str) -> Callable[[str], object]:
    """It finds a module's `NAMES`. One that has kept its own name makes this its `__getattr__`."""

    def find(name: str) -> object:
        if name not in NAMES[old]:
            raise AttributeError(f"module 'graphfeed.{old}' has no attribute {name!r}")
        home, _, now = NAMES[old][name].partition(":")
        return getattr(import_module(f"graphfeed.{home}"), now)

    return find


def install() -> None:
    sys.meta_path.insert(0, _Aliases())
