"""Fitting a blend's weights to examples."""

from typing import NamedTuple

import numpy as np

_WORTH_A_MEMBER = 1.0  # twice the log-likelihood that a member must add to pay for its upkeep
_SETTLED = 0.02  # a change in the weights that no list would notice


class Misses(NamedTuple):
    """Each member's errors on held-out ratings."""

    errors: np.ndarray  # ratings x members
    users: np.ndarray  # per rating

    def weigh(self, chosen: np.ndarray) -> np.ndarray:
        """The weighted mean with the least squared error on the chosen users: no weight below 0, and 1 in all."""
        from scipy.optimize import nnls

        factor = np.linalg.qr(self.errors[chosen[self.users]], mode="r")
        heavy = 1e3 * (np.abs(factor).max() + 1)
        system = np.vstack([factor, np.full(self.errors.shape[1], heavy)])
        weights = nnls(system, np.append(np.zeros(len(factor)), heavy))[0]
        whole = np.round(1000 * weights / weights.sum())
        whole[whole.argmax()] += 1000 - whole.sum()  # still 1 in all when written with three digits
        return whole / 1000


class Choices(NamedTuple):
    """Each user's candidate items, laid end to end. Only users with a relevant candidate are here."""

    features: np.ndarray  # candidates x weights
    relevant: np.ndarray  # per candidate
    users: np.ndarray  # per candidate, ascending
    n_members: int

    def weigh(self, chosen: np.ndarray) -> np.ndarray:
        """The weights under which a softmax over each chosen user's candidates makes the relevant ones likeliest.

        Members that add next to nothing end with weights of 0.
        """
        mine = chosen[self.users]
        if not mine.any():  # nothing to learn from: all members count alike
            return np.pad(np.tile([1.0, 0], 2 * self.n_members), (0, self.features.shape[1] - 4 * self.n_members))
        weights, curvature = _newton(self.features[mine], self.relevant[mine], self.users[mine])
        covariance, members = np.linalg.inv(curvature), [np.arange(4 * at, 4 * at + 4) for at in range(self.n_members)]
        while len(members) > 1:  # backward elimination, on the quadratic approximation
            pulls = [np.linalg.solve(covariance[np.ix_(own, own)], weights[own]) for own in members]
            worth, at = min(
                (float(pull @ weights[own]), at) for at, (own, pull) in enumerate(zip(members, pulls, strict=True))
            )
            if worth > _WORTH_A_MEMBER:
                break
            own = members.pop(at)
            weights = weights - covariance[:, own] @ pulls[at]
            covariance = covariance - covariance[:, own] @ np.linalg.solve(
                covariance[np.ix_(own, own)], covariance[own]
            )
        return np.round(weights, 3) + 0.0


def _newton(features: np.ndarray, relevant: np.ndarray, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best weights, and the curvature of the penalised log-likelihood there.

    SciPy's `trust-exact` finds the same weights, but takes up to 2.4 times as long (410,000 candidates, 66 weights),
    since it works the curvature out at every step. L-BFGS-B is slower still.
    """
    from scipy.sparse import csr_array

    _, starts, owner = np.unique(users, return_index=True, return_inverse=True)
    # Users with many relevant items count for more, but not in proportion: the metrics weigh all users alike.
    hits = np.add.reduceat(relevant, starts, dtype=np.float32)
    totals = hits**0.75 / np.mean(hits**0.75)
    observed = (relevant * (totals / hits)[owner]) @ features
    penalty, weights = np.resize([0.5, 15.0], features.shape[1]), np.zeros(features.shape[1])

    def likelihood(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ weights.astype(np.float32)
        tops = np.maximum.reduceat(logits, starts)
        odds = np.exp(logits - tops[owner])
        sums = np.add.reduceat(odds, starts)
        return observed @ weights - totals @ (tops + np.log(sums)) - penalty @ weights**2 / 2, odds / sums[owner]

    value, odds = likelihood(weights)
    for step in range(20):
        means = csr_array((odds, np.arange(len(odds)), np.append(starts, len(odds)))) @ features
        if step < 2 or step % 2:  # the dear part, and it soon settles
            spread = features * np.sqrt(odds * totals[owner])[:, None]
            curvature = spread.T @ spread - (means.T * totals) @ means + np.diag(penalty)
        change = np.linalg.solve(curvature, observed - totals @ means - penalty * weights)
        # A whole step can overshoot, and the next then swings further back.
        while (reached := likelihood(weights + change))[0] < value and np.abs(change).max() >= _SETTLED:
            change /= 2
        weights, (value, odds) = weights + change, reached
        if np.abs(change).max() < _SETTLED:
            break
    return weights, curvature
