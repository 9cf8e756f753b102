"""The sections of config.yaml that parametrise the built-in analyses in workflow/analyses/."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from interpolab.common.schema import (
    ConfigModel,
    Count,
    Fraction,
    Integer,
    NoiseFraction,
    NonNegative,
    Number,
    Positive,
    PValues,
    PValuesToTwo,
    PValueToTwo,
    Size,
    SortedUniqueList,
    Text,
    Trials,
    TrialsConfig,
    validate_flip_fraction,
)
from interpolab.datasets.formats import ClassNames, ImageFormat, TableFile, TableFormat
from interpolab.datasets.splits import SplitSettings
from interpolab.experiments.generators.linear import NoiseModel
from interpolab.experiments.methods.directions import DescentSettings

LEUKEMIA_SHA256 = "eb92382fb77c968864cb0a92a2c77acde7f88ba7fe5fd5a64b98184e3a05269d"
_MIN_PREDICTED_RATIO = 1.5  # The finite-size prediction needs d / n to be at least this.

AtLeastTen = Annotated[Count, Field(ge=10)]
Beta = Annotated[Number, Field(ge=1.2, le=4)]  # log d / log n
BetaLimit = Annotated[Number, Field(gt=1, le=100)]
DimensionRatio = Annotated[Number, Field(ge=_MIN_PREDICTED_RATIO, le=1e12)]  # d / n
Depth = Annotated[Count, Field(le=1000)]
SignalModelName = Literal["gmm", "logistic"]
TailOverlap = Annotated[Number, Field(gt=-0.99, lt=0.99)]


def _validate_dimension_ratio(n: int, d: int) -> None:
    if d < _MIN_PREDICTED_RATIO * n:
        raise ValueError(f"the prediction needs d >= {_MIN_PREDICTED_RATIO} * n, but n={n} and d={d}")


class RatesSection(ConfigModel):
    p_values: PValuesToTwo
    beta_max: BetaLimit
    comparison_beta_max: BetaLimit


class _SparseGaussianSection(TrialsConfig):
    n: Size
    d: Size
    sparsity: Count
    p_values: PValues

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if self.n > self.d:
            raise ValueError(f"n={self.n} exceeds d={self.d}; interpolating noisy labels needs n <= d")
        if self.sparsity > self.d:
            raise ValueError(f"sparsity={self.sparsity} exceeds d={self.d}")
        return self


class RegressionSection(_SparseGaussianSection):
    sigma: Positive


class ClassificationSection(_SparseGaussianSection):
    noise_model: NoiseModel
    noise: SortedUniqueList[NonNegative]

    @model_validator(mode="after")
    def _validate_noise(self) -> Self:
        if self.noise_model.endswith("flips"):
            validate_flip_fraction(max(self.noise))
        return self


class DatasetDefaultsSection(TableFormat, SplitSettings):
    trials: Trials | None
    chunk: Count | None
    label_noise: SortedUniqueList[NoiseFraction]
    target_noise: SortedUniqueList[NonNegative]
    references: list[Literal["lasso", "ridge"]]
    p_values: PValues


class DatasetSection(DatasetDefaultsSection, TableFile):
    """An entry of `datasets`, with `dataset_defaults` filled in."""

    name: Text

    @property
    def data_parameters(self) -> dict[str, object]:
        """The parameters of `model: table` that differ from its defaults."""
        return self.model_dump(include={*TableFile.model_fields, *SplitSettings.model_fields}, exclude_defaults=True)


class ReplaySection(ConfigModel):
    seed: Annotated[Integer, Field(ge=0)]
    points: Size | None


class DepthSizes(ConfigModel):
    max_depth: Depth
    test_size: Count | None


class CntkSection(TrialsConfig):
    """The section `cntk`. It does not reuse the types of the kernel method, whose import would slow every run."""

    mnist_source: Literal["mlxtend", "tfds"]
    backend: Literal["numba", "neural-tangents"]
    device: Literal["cpu", "cuda"]
    head: Literal["flatten", "pool"]
    filter_size: Count
    n: Size
    label_noise: SortedUniqueList[NoiseFraction]
    min_depth: Count
    as_published: DepthSizes
    as_written: DepthSizes
    threads: Count

    @model_validator(mode="after")
    def _validate_architecture(self) -> Self:
        if self.filter_size % 2 == 0:
            raise ValueError(f"filter_size={self.filter_size} should be odd")
        max_depth = min(self.as_published.max_depth, self.as_written.max_depth)
        if max_depth < self.min_depth:
            raise ValueError(f"min_depth={self.min_depth} exceeds max_depth={max_depth}")
        return self


class ImageSetSection(ImageFormat):
    """An entry of `image_sets`. A size that it leaves out is taken from `cntk` or `cntk.as_written`."""

    name: Text
    path: Text
    pixel_mean: Number = 0
    n: Size | None = None
    max_depth: Depth | None = None
    test_size: Count | None = None
    trials: Trials | None = None

    @property
    def data_parameters(self) -> dict[str, object]:
        """The parameters of `model: images` that select and read the images."""
        return self.model_dump(include={"path", "pixel_mean", *ImageFormat.model_fields}, exclude_defaults=True)


class AbundanceSection(TrialsConfig):
    d: Size
    alphas: SortedUniqueList[Positive]
    rate_alpha: Positive
    kappa: Annotated[Number, Field(ge=-5, le=20)]
    snr: Annotated[Positive, Field(le=100)]
    gd: DescentSettings

    @model_validator(mode="after")
    def _validate_row_count(self) -> Self:
        alpha = min(*self.alphas, self.rate_alpha)
        if round(alpha * self.d) < 1:
            raise ValueError(f"alpha={alpha:g} and d={self.d} give no training rows; alpha * d must be at least 1")
        return self


class SampledInterpolatorsSection(TrialsConfig):
    d: AtLeastTen
    alphas: SortedUniqueList[Positive]
    kappas: SortedUniqueList[Number]
    snr: Positive
    histogram_alpha: Positive
    histogram_kappa: Number
    histogram_dimensions: SortedUniqueList[AtLeastTen]
    draws: AtLeastTen


class PredictedRiskSection(TrialsConfig):
    sizes: SortedUniqueList[tuple[AtLeastTen, Size]]
    sigma: Positive
    label_noise: Fraction
    p_values: PValuesToTwo

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        for n, d in self.sizes:
            _validate_dimension_ratio(n, d)
        return self


class BestPSection(TrialsConfig):
    ns: SortedUniqueList[AtLeastTen]
    ratios: SortedUniqueList[DimensionRatio]
    sigmas: SortedUniqueList[Positive]
    label_noise: SortedUniqueList[Fraction]
    p_values: PValuesToTwo
    spot_checks: SortedUniqueList[tuple[AtLeastTen, DimensionRatio]]

    @model_validator(mode="after")
    def _validate_spot_checks(self) -> Self:
        invalid = [[n, ratio] for n, ratio in self.spot_checks if n not in self.ns or ratio not in self.ratios]
        if invalid:
            raise ValueError(f"spot_checks has {invalid[0]}, but each [n, d / n] must be taken from ns and ratios")
        return self


class _SizeSweepSection(TrialsConfig):
    sigma: Positive
    ns: Annotated[SortedUniqueList[Annotated[AtLeastTen, Field(le=10**6)]], Field(min_length=2)]
    max_simulated_entries: Count


class MeasuredRatesSection(_SizeSweepSection):
    betas: SortedUniqueList[Beta]
    p_values: PValuesToTwo
    label_noise: Fraction

    @model_validator(mode="after")
    def _validate_simulated_sizes(self) -> Self:
        min_entries = self.ns[0] * round(self.ns[0] ** self.betas[0])
        if min_entries > self.max_simulated_entries:
            raise ValueError(
                f"max_simulated_entries={self.max_simulated_entries} is below the smallest n * d, {min_entries}"
            )
        return self


class RegularisedSection(_SizeSweepSection):
    cases: SortedUniqueList[tuple[Beta, PValueToTwo]]
    penalties: SortedUniqueList[Positive]  # In units of sigma / sqrt(n).


class RaritySection(TrialsConfig):
    d: AtLeastTen
    snr: Positive
    alphas: dict[SignalModelName, SortedUniqueList[Positive]]
    p_values: PValues


class MeasuredTailsSection(TrialsConfig):
    dimensions: SortedUniqueList[AtLeastTen]
    alpha: Positive
    kappa: Number
    snr: Positive
    particles: Annotated[Count, Field(ge=20)]
    overlaps: dict[SignalModelName, dict[Literal["uniform", "posterior"], SortedUniqueList[TailOverlap]]]


class ClosingGapSection(TrialsConfig):
    d: AtLeastTen
    capacity_shares: SortedUniqueList[Annotated[Positive, Field(lt=1)]]
    alpha: Positive
    snr: Positive
    kappa: Number
    snrs: SortedUniqueList[Positive]
    kappas: SortedUniqueList[Number]


class RobustnessSection(TrialsConfig):
    n: AtLeastTen
    d: Size
    sigma: Positive
    p_values: PValuesToTwo
    decays: SortedUniqueList[NonNegative]
    sparsities: SortedUniqueList[Count]
    truth_decays: SortedUniqueList[NonNegative]
    freedoms: SortedUniqueList[Annotated[Number, Field(gt=2)]]

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        _validate_dimension_ratio(self.n, self.d)
        return self


class PublicTable(ConfigModel):
    sha256: Text
    positive: ClassNames | None = None
    n: Size | None = 64  # The number of training rows; None uses all but the test rows.
    source: Text | None = None  # Tables with the same source count as one observation.


class RealTablesSection(TrialsConfig):
    url: Text
    tables: dict[str, PublicTable]
    only: Annotated[list[Text], Field(min_length=1)] | None
    label_noise: SortedUniqueList[Fraction]
    p_values: PValues

    @model_validator(mode="after")
    def _validate_table_names(self) -> Self:
        if unknown := set(self.only or ()) - set(self.tables):
            raise ValueError(f"`only` has the unknown table {min(unknown)!r}; valid tables: {', '.join(self.tables)}")
        return self


class AnalysisSections(ConfigModel):
    """The keys of config.yaml that define analyses. `analysis_config` validates the blocks among them."""

    rates: RatesSection
    regression: RegressionSection
    classification: ClassificationSection
    datasets: list[DatasetSection]
    dataset_defaults: DatasetDefaultsSection
    replay: ReplaySection
    cntk: CntkSection
    image_sets: list[ImageSetSection]
    abundance: AbundanceSection
    experiments: list[dict[str, object]]
    sampled_interpolators: SampledInterpolatorsSection
    predicted_risk: PredictedRiskSection
    best_p: BestPSection
    measured_rates: MeasuredRatesSection
    rarity: RaritySection
    measured_tails: MeasuredTailsSection
    closing_gap: ClosingGapSection
    regularised: RegularisedSection
    robustness: RobustnessSection
    kernel_bias: dict[str, object]
    real_tables: RealTablesSection

    @model_validator(mode="after")
    def _validate_image_set_depths(self) -> Self:
        too_shallow = [entry for entry in self.image_sets if entry.max_depth and entry.max_depth < self.cntk.min_depth]
        if too_shallow:
            entry = too_shallow[0]
            raise ValueError(
                f"{entry.name} has max_depth={entry.max_depth}, below cntk.min_depth={self.cntk.min_depth}"
            )
        return self
