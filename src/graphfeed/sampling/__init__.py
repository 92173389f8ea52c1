"""Seeds, samplers, and the lazy dataset of their minibatches."""
