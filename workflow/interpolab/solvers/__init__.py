"""Numerical solvers that take arrays and return arrays.

The convex solvers verify each solution with a duality certificate. The iterative algorithms, such as gradient descent,
report their last iterate.
"""
