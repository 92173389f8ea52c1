"""A feature as a plan sees it: what its storage tells of its rows, and its cache."""

from graphfeed._util.aliases import Array
from graphfeed.errors import FeatureError
from graphfeed.features.row_readers import ExtentReader, RowReader
from graphfeed.features.storage import Backend
from graphfeed.graph.ids import first_outside
from graphfeed.io.direct import check_system
from graphfeed.planning.row_cache import RowCache


class Feature:
    cache: RowCache

    def __init__(self, name: str, storage: Backend) -> None:
        check_system()
        self.name, self.storage, self._version = name, storage, storage.current_version(True)
        extents = storage.extents()
        self.reader = ExtentReader(storage, extents) if extents else RowReader(storage, name)
        self.width = self.reader.width
        #: Tells these rows from all others, in any process. None if nothing can.
        self.identity = storage.identity(self.reader.dtype)
        self.check()  # the extents and the identity must be those of the same version

    def check(self, ask_servers: bool = True) -> None:
        if (version := self.storage.current_version(ask_servers)) != self._version:
            raise FeatureError(
                f"the storage of {self.name} has changed since it was planned, from version "
                f"{self._version!r} to {version!r}. Call plan() again."
            )

    def rows_of(self, ids: Array) -> Array:
        """The reader's rows for `ids`. Raises `IdError` if one is out of range."""
        rows = self.storage.rows_of(ids)
        if rows is None or first_outside(rows, self.reader.rows) is not None:
            raise self.storage.out_of_range(ids)
        return rows
