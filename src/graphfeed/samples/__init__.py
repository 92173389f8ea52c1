"""Datasets of samples: the `SampleSource` protocol, epochs and transforms."""
