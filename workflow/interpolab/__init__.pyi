# The public names. Type checkers read this file, and so does the lazy loader in __init__.py.
from .api import Result, run, run_experiment
from .common.errors import InputError, NotInterpolableError, UncertifiedError
from .estimators.interpolators import MaxMarginClassifier, MinNormRegressor
from .estimators.kernel_estimators import KernelClassifier, KernelRegressor
from .experiments.samples import Sample
from .kernels.convolutional import cntk
from .kernels.kernel_matrix import compute_kernel
from .pipeline.trials import load_trials
from .solvers.cone.descent import gradient_descent
from .solvers.cone.program import cone_program
from .solvers.lp_norm.paths import FittedPath, max_margin_path, min_norm_path
from .solvers.sampling.sampler import sample_chains, sample_interpolators
from .theory.capacity import capacity
from .theory.models import squared_error, zero_one_error
from .theory.overlaps import posterior_overlap, rate_function, typical_overlap
from .theory.potential import potential
from .theory.risk import predict_classification, predict_regression, predict_risk

__version__: str
__all__ = [
    "FittedPath",
    "InputError",
    "KernelClassifier",
    "KernelRegressor",
    "MaxMarginClassifier",
    "MinNormRegressor",
    "NotInterpolableError",
    "Result",
    "Sample",
    "UncertifiedError",
    "capacity",
    "cntk",
    "compute_kernel",
    "cone_program",
    "gradient_descent",
    "load_trials",
    "max_margin_path",
    "min_norm_path",
    "posterior_overlap",
    "potential",
    "predict_classification",
    "predict_regression",
    "predict_risk",
    "rate_function",
    "run",
    "run_experiment",
    "sample_chains",
    "sample_interpolators",
    "squared_error",
    "typical_overlap",
    "zero_one_error",
]
