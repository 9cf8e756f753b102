"""The names of the built-in data generators and methods. Each class is imported on first use."""

import pkgutil
from typing import Any

DATA_GENERATORS = {
    "linear": "interpolab.experiments.generators.linear:Linear",
    "signs": "interpolab.experiments.generators.linear:Signs",
    "gmm": "interpolab.experiments.generators.signal:Mixture",
    "logistic": "interpolab.experiments.generators.signal:Logistic",
    "table": "interpolab.experiments.generators.table:TableGenerator",
    "images": "interpolab.experiments.generators.images:ImageGenerator",
}
METHODS = {
    "min_norm": "interpolab.experiments.methods.lp_norm:MinNorm",
    "max_margin": "interpolab.experiments.methods.lp_norm:MaxMargin",
    "penalised": "interpolab.experiments.methods.lp_norm:Penalised",
    "mirror_descent": "interpolab.experiments.methods.mirror_descent_method:MirrorDescent",
    "lasso": "interpolab.experiments.methods.references:Lasso",
    "ridge": "interpolab.experiments.methods.references:Ridge",
    "kernel": "interpolab.experiments.methods.kernel:KernelMethod",
    "lp": "interpolab.experiments.methods.directions:ConeProgram",
    "gd": "interpolab.experiments.methods.directions:DescentMethod",
    "typical": "interpolab.experiments.methods.directions:Typical",
    "predicted": "interpolab.experiments.methods.predicted:Predicted",
}
KERNEL_NAMES = ("cntk", "cnngp", "ntk", "nngp", "rbf", "laplace")  # Given as a method, these get a hint in the error.
PLUGIN_GENERATOR = "interpolab.experiments.generators.plugin_generator:PluginGenerator"
PLUGIN_METHOD = "interpolab.experiments.methods.plugin_method:PluginMethod"


def import_class(import_path: str) -> type[Any]:
    """Return the class at `import_path`, which has the form `module:Class`."""
    cls: type = pkgutil.resolve_name(import_path)
    return cls


def get_short_name(named: object) -> str:
    """Return the name of `named`: a class, a function, an instance, or the string `FILE.py:name`."""
    return named.rpartition(":")[2] if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)
