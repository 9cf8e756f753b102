"""Interpolating models: certified solvers, kernels, theory and experiments. Each name loads on first use."""

import lazy_loader

__version__ = "0.4.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
