"""The schema of an analysis's `claims` and of `trials: {until_decided: MAX}`."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from interpolab.common.schema import MAX_TRIALS, ConfigModel, Count, Integer, NonNegative, Number, Positive, Text
from interpolab.stats.verdicts import MIN_TRIALS

_AXIS_CLAIM_TYPES = (
    "best_is_interior",
    "best_is_first",
    "best_is_last",
    "increases_with",
    "decreases_with",
    "last_exceeds_first",
    "slope",
    "matches_reference",
)
_COMPARISON_CLAIM_TYPES = ("beats", "agrees_with")
_CLAIM_TYPES = (*_AXIS_CLAIM_TYPES, *_COMPARISON_CLAIM_TYPES)
_REQUIRED_KEYS = {"slope": ("equals", "within"), "agrees_with": ("within",), "matches_reference": ("reference_trials",)}
_FIRST_STAGE_TRIAL_COUNT = 25


def _to_python_scalar(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


class Claim(ConfigModel):
    """One claim. Exactly one of the first ten keys is set, to an axis or to the label of a reference estimator."""

    best_is_interior: str | None = None
    best_is_first: str | None = None
    best_is_last: str | None = None
    increases_with: str | None = None
    decreases_with: str | None = None
    last_exceeds_first: str | None = None
    slope: str | None = None
    matches_reference: str | None = None
    beats: Text | None = None
    agrees_with: Text | None = None

    equals: Number | None = None
    within: Positive | None = None
    reference_trials: Count | None = None
    tie: Annotated[NonNegative, Field(lt=1)] | None = None
    estimator: Text | None = None
    metric: str | None = None
    where: dict[str, Annotated[Any, BeforeValidator(_to_python_scalar)]] = Field(default_factory=dict)
    pooled_over: str | None = None
    statistic: Literal["mean", "median"] | None = None
    population_size: Count | None = None
    name: Text | None = None
    skip: Text | None = None

    @property
    def claim_type(self) -> str:
        """The key that states the claim, such as `beats`."""
        return next(key for key in _CLAIM_TYPES if getattr(self, key) is not None)

    @property
    def target(self) -> str:
        """The axis or the reference estimator that the claim names."""
        return str(getattr(self, self.claim_type))

    @property
    def compares_estimators(self) -> bool:
        """Whether `target` is an estimator rather than an axis."""
        return self.claim_type in _COMPARISON_CLAIM_TYPES

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        given_types = [key for key in _CLAIM_TYPES if getattr(self, key) is not None]
        if len(given_types) != 1:
            raise ValueError(
                f"a claim needs exactly one of {', '.join(_CLAIM_TYPES)}; got {', '.join(given_types) or 'none'}"
            )
        required_keys = _REQUIRED_KEYS.get(self.claim_type, ())
        if missing_keys := [key for key in required_keys if getattr(self, key) is None]:
            raise ValueError(f"`{self.claim_type}` needs `{missing_keys[0]}`")
        valid_keys = required_keys or (() if self.last_exceeds_first else ("tie",))
        given_keys = [key for key in ("equals", "within", "reference_trials", "tie") if getattr(self, key) is not None]
        if unused_keys := [key for key in given_keys if key not in valid_keys]:
            advice = f"remove it; this claim takes `{'` and `'.join(valid_keys)}`" if valid_keys else "remove it"
            raise ValueError(f"`{unused_keys[0]}` has no effect on `{self.claim_type}`; {advice}")
        if self.matches_reference and self.statistic == "median":
            raise ValueError("`matches_reference` compares means; remove `statistic: median`")
        return self


class UntilDecided(ConfigModel):
    """A sequential design that doubles the trials until every claim is decided or `until_decided` is reached."""

    until_decided: Annotated[Integer, Field(ge=MIN_TRIALS, le=MAX_TRIALS)]

    @property
    def stage_trial_counts(self) -> list[int]:
        """The numbers of trials at which the claims are evaluated."""
        max_trials = self.until_decided
        counts = (_FIRST_STAGE_TRIAL_COUNT * 2**stage for stage in range(max_trials.bit_length()))
        return [*(count for count in counts if count < max_trials), max_trials]
