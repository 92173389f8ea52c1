"""From future accesses to a cache of rows, and packs that are read in sequence."""
