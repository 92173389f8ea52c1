"""The format's limits. The writer keeps to them; the reader checks them before it allocates."""

SHARD_SAMPLES = 1 << 16
RECORD_BYTES = 2 << 30
HEADER_BYTES = 16 << 20
DECODED_BYTES = 8 << 30
NESTING = 32
DIMENSIONS = 16
NODES = 1 << 48
