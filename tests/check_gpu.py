"""Ends `make test-gpu` with the reason if this Python would only skip the CUDA tests."""

import sys
from importlib.util import find_spec

NEEDED = "torch filelock fsspec hypothesis numba numpy psutil pyarrow pytest rich scipy xxhash yaml"
ADVICE = (
    "make test-gpu installs nothing. Name a Python that is ready, as in PYTHON=/opt/bin/python."
)

if missing := [name for name in NEEDED.split() if find_spec(name) is None]:
    sys.exit(f"{sys.executable} lacks {', '.join(missing)}. {ADVICE}")

import torch  # noqa: E402

if not torch.backends.cuda.is_built():
    sys.exit(f"{sys.executable} has PyTorch {torch.__version__}, which lacks CUDA. {ADVICE}")
if not torch.cuda.is_available():
    sys.exit(f"PyTorch {torch.__version__} sees no GPU on this machine.")
print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
