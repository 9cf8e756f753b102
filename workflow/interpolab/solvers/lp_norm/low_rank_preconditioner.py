"""A diagonal-plus-low-rank model D + UU' of the Gram matrix, for max-margin problems with correlated rows.

Correlated rows give XX' a few outlying eigenvalues, whose eigenvectors U spans. Fixing a multiplier at zero, or
projecting a step onto y * mu >= 0, adds a component along those high-curvature directions, and the step then fails.
By the Woodbury identity the model is cheap to invert on any subset of rows, so that component can be cancelled.
"""

from collections.abc import Callable

import numpy as np

from interpolab.common.arrays import Array

_MAX_RANK = 12
_SUBSPACE_ITERATIONS = 3
_OUTLIER_RATIO = 8.0  # An eigenvalue is an outlier if it exceeds this times the mean of the remaining ones.
_INTERCEPT_PENALTY_WEIGHT = 1e3  # The eigenvalue that represents the constraint sum(mu) = 0, on the same scale.
_MIN_DIAGONAL_FRACTION = 0.01  # D keeps at least this fraction of the Gram matrix's diagonal.
_PROJECTION_ITERATIONS = 3
_JITTER = 1e-9


class LowRankPreconditioner:
    """The model diag(`diagonal`) + UU'.

    In each method, the first axis of an array indexes batch items, and `is_free` masks the free multipliers.
    """

    def __init__(self, diagonal: Array, U: Array) -> None:
        self.U = U
        self.inverse_diagonal_U = U / diagonal[:, None]
        self.identity = np.eye(U.shape[1])
        self.row_outer_products = (U[:, :, None] * self.inverse_diagonal_U[:, None, :]).reshape(len(U), -1)

    @classmethod
    def from_gram(cls, gram: Array, fit_intercept: bool) -> "LowRankPreconditioner | None":
        """Find the outlying eigenvalues of `gram` at unit diagonal by subspace iteration, or return None."""
        n = len(gram)
        rank = min(_MAX_RANK, n // 8)
        row_norms = np.sqrt(gram.diagonal())[:, None]
        if rank == 0 or not row_norms.all():
            return None
        image = gram[:, :: n // rank][:, :rank] / row_norms
        for _ in range(_SUBSPACE_ITERATIONS):
            basis = np.linalg.qr(image)[0]
            image = gram @ (basis / row_norms) / row_norms
        eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ image)
        is_outlier = eigenvalues > _OUTLIER_RATIO * (n - eigenvalues.sum()) / (n - rank)
        if not is_outlier.any():
            return None
        U = row_norms * (image @ eigenvectors[:, is_outlier]) / np.sqrt(eigenvalues[is_outlier])
        diagonal = np.maximum(gram.diagonal() - np.vecdot(U, U), _MIN_DIAGONAL_FRACTION * gram.diagonal())
        if fit_intercept:
            U = np.column_stack([U, np.full(n, np.sqrt(_INTERCEPT_PENALTY_WEIGHT * diagonal.mean() / n))])
        return cls(diagonal, U)

    def _compute_coupling(self, is_free: Array) -> Array:
        """Return U' inv(D) U, summed over the rows in each item's mask `is_free`."""
        return (is_free @ self.row_outer_products).reshape(len(is_free), *self.identity.shape)

    def precondition_vectors(
        self, vectors: Array, is_free: Array, base_preconditioner: Callable[[Array], Array], is_deflated: Array
    ) -> Array:
        """Apply a deflation preconditioner to `vectors`, of shape (items, any, n).

        Items in the mask `is_deflated` get the model's inverse on the span of U and `base_preconditioner` on its
        complement. The other items get only `base_preconditioner`.
        """
        coupling = self._compute_coupling(is_free)
        inverse_coupling = np.linalg.inv(coupling + _JITTER * self.identity) * is_deflated[:, None, None]
        mask = is_free[:, None, :]
        coordinates = vectors @ self.inverse_diagonal_U @ inverse_coupling
        complement = base_preconditioner(vectors - mask * (coordinates @ self.U.T)) * mask
        low_rank_part = coordinates @ np.linalg.inv(coupling + self.identity)
        correction = low_rank_part - complement @ self.U @ inverse_coupling
        return complement + mask * (correction @ self.inverse_diagonal_U.T)

    def adjust_for_projection(self, multipliers: Array, labels: Array, is_free: Array) -> Array:
        """Adjust `multipliers` so that projecting them onto labels * mu >= 0 changes U'mu as little as possible."""
        adjusted = multipliers
        for _ in range(_PROJECTION_ITERATIONS):
            stays_free = is_free & (labels * adjusted > 0)
            removed_component = np.where(stays_free, 0, multipliers) @ self.U
            if not removed_component.any():
                break
            capacitance = self._compute_coupling(stays_free) + self.identity
            correction = np.linalg.solve(capacitance, removed_component[:, :, None])[:, :, 0]
            adjusted = multipliers + is_free * (correction @ self.inverse_diagonal_U.T)
        return adjusted
