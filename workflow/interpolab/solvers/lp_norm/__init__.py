"""Linear models of minimum lp norm: min-norm interpolation, max-margin classification and lp-penalised regression.

`paths` is the public interface, `problem` defines the problems and their certificate, and `dispatch` selects an
algorithm for each p. Every module of this package uses these symbols:

    X       the design matrix, with n rows (samples) and d columns (features)
    y       the n targets, or labels in {-1, +1}
    w, b    the d coefficients (`coef`) and the intercept
    p, q    the exponent of the norm and its dual exponent, with 1/p + 1/q = 1
    mu      the n Lagrange multipliers (`multipliers`)
    z       the d dual scores X'mu (`scores`)

In a max-margin problem, a multiplier is free if it is not held at its bound of zero.
"""
