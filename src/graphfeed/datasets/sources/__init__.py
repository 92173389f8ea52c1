"""Each kind of input that an import takes."""
