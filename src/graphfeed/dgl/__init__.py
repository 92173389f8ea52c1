"""DGL's loaders, on graphfeed's engine."""
