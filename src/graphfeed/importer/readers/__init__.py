"""A reader for each kind of input that an import takes."""
