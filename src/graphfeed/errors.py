"""The errors that graphfeed raises.

Each takes one message, so that PyTorch can raise it again on behalf of a worker process.
"""


class GraphfeedError(Exception):
    """The base of all graphfeed's own errors. Most also derive from a built-in one that fits."""


class GraphError(GraphfeedError, ValueError):
    """A graph is malformed, lacks ids, or was asked for a type that it does not have."""


class SampleError(GraphfeedError, ValueError):
    """A sample does not have the shape that a transform, the store or the loader needs."""


class IdError(GraphfeedError, IndexError, ValueError):
    """An id is negative, too large, not an integer, or not among a dataset's original ids."""


class FeatureError(GraphfeedError, ValueError):
    """Features cannot be opened or attached, or a storage broke its contract."""


class MissingStorageError(FeatureError, LookupError):
    """A batch asks for a feature that is not attached."""


class MissingRowError(FeatureError, LookupError):
    """A table or Redis has no row for an id, and `fill` was not given."""


class RemoteError(GraphfeedError, OSError):
    """A server failed in a way that trying again cannot cure, or did not recover in time."""


class AccessError(RemoteError, PermissionError):
    """A server refused the credentials, or there were none."""


class StoreError(GraphfeedError):
    """A sample store, a saved topology or a dataset cannot be read or written."""


class StoreNotFoundError(StoreError, FileNotFoundError):
    """There is no finished store, topology or dataset at the URL."""


class StoreExistsError(StoreError, FileExistsError):
    """Writing would replace something, and `overwrite` was not given."""


class StoreVersionError(StoreError):
    """The folder was written in a newer format than this release reads."""


class CorruptStoreError(StoreError):
    """Stored bytes are missing, altered or malformed."""


class StateError(GraphfeedError, ValueError):
    """A saved state does not fit the loader that it is loaded into."""


class PlanError(GraphfeedError, ValueError):
    """A budget is too small, packs cannot be written, or the batches are not those planned for."""


class DatasetError(GraphfeedError, ValueError):
    """Users' files are malformed or ambiguous, or a dataset lacks what was asked of it."""


class LoaderTimeoutError(GraphfeedError, TimeoutError, RuntimeError):
    """No batch arrived within the loader's `timeout`."""


class GraphfeedWarning(UserWarning):
    """The category of graphfeed's warnings: something is allowed, but is probably a mistake."""
