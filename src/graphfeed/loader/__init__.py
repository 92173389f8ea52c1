"""The loader: order, reading, the join with features, and prefetching."""
