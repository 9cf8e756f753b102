"""Deterministic high-dimensional predictions: closed forms and fixed points.

`risk`, `shrinkage` and `rates` predict the risk of lp-norm estimators (Donhauser et al.). The other modules describe
linear classifiers on the unit sphere as n and d grow in proportion (Chen & El Alaoui), with these symbols:

    alpha   n / d
    kappa   the lower bound on the margins y <X, theta> of an interpolator theta
    snr     the signal-to-noise ratio
    x       the overlap: the inner product of theta with the unit signal vector
    q       the cosine between two independent draws of theta, after removing their components along the signal
    S       the component of y X along the signal
    h       the function with E[S f(S)] = E[f'(S)] + E[h(S) f(S)], which is zero for a standard Gaussian S
"""
