"""Kernel functions of infinitely wide networks and of distances, on a CPU or a GPU, and kernel regression."""
