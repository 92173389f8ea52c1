"""Names for the kinds of value that cross packages."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: Numbers as users give them.
Numbers: TypeAlias = Array | torch.Tensor | Sequence[float]
#: Node or edge ids as users give them. Where the docstring says so, a mask will do too.
Ids: TypeAlias = Array | torch.Tensor | Sequence[int]
#: An element type as users give it: PyTorch's, NumPy's, or its name.
DType: TypeAlias = torch.dtype | np.dtype[Any] | type | str
Device: TypeAlias = torch.device | str | int
#: Arguments for the client of a file system or a server.
StorageOptions: TypeAlias = Mapping[str, object]
#: A JSON object. The shape of one that was read is known only to the code that checks it.
Fields: TypeAlias = dict[str, Any]
#: What a dataset holds at one index: graphs, tensors and plain values, in tuples, lists and dicts.
#: Its shape is the user's choice.
Sample: TypeAlias = Any
