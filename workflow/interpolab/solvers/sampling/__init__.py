"""Monte Carlo methods for the set of interpolators: the unit vectors theta with M theta >= kappa.

M has the n signed rows z_i = y_i x_i in d dimensions, <z_i, theta> is the margin of row i, and kappa is the lower
bound on the margins.
"""
