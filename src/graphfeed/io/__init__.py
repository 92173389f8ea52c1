"""Files on any fsspec file system, written atomically and read by range."""
