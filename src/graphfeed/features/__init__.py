"""Feature storages: rows by id, from wherever they live."""
