"""The graph to sample from, and the samplers."""
