"""How a dataset tells the loader what a sample cost, through any wrappers in between."""

import threading


class Meter(threading.local):
    """Running totals for this thread. The loader reads them before and after each batch."""

    read_bytes = 0
    decode_seconds = 0.0


METER = Meter()
