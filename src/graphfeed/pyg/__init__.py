"""PyG's loaders, on graphfeed's engine."""
