"""Threads, memory, kernels and random numbers, which all the other packages share."""
