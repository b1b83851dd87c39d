"""The Gibbs sampler beside a factorisation machine written out in full."""

import numpy as np
import pytest
from made_up import sparse
from numpy.testing import assert_allclose
from scipy import stats

from konomi.kernels import gibbs, probit
from konomi.models.bayes_fm import _block
from konomi.models.training import Features


def machine(x, parameters):
    sums = x @ parameters[:, :-1]
    return x @ parameters[:, -1] + ((sums**2).sum(axis=1) - x**2 @ (parameters[:, :-1] ** 2).sum(axis=1)) / 2


@pytest.mark.parametrize("factors", [1, 6, 7, 10])
def test_each_feature_is_drawn_from_its_gaussian_given_all_the_others(factors):
    rng, size, noise = np.random.default_rng(factors), factors + 1, 1.7
    tables = [np.hstack([np.eye(rows), rng.random((rows, 3)) * (rng.random((rows, 3)) < 0.6)]) for rows in (4, 6, 3)]
    keys, targets = [rng.integers(len(table), size=400) for table in tables], rng.normal(size=400).astype(np.float32)
    blocks = [
        _block(Features(sparse(table), None, None), keys[at], keys[at - 1], keys[at - 2], factors, rng)
        for at, table in enumerate(tables)
    ]
    x = np.hstack([table[key] for table, key in zip(tables, keys, strict=True)])
    twin = np.vstack([block.parameters[:, :size] for block in blocks]).astype(float)
    mean, precision, feature = rng.normal(0, 0.1, (1, size)), rng.uniform(2, 9, (1, size)), 0
    for at, block in enumerate(blocks):
        normals = rng.standard_normal((len(block.parameters), size), np.float32)
        gibbs.summarise(block, blocks[at - 1], blocks[at - 2], targets, factors, 1)
        gibbs.draw(block, (np.zeros(len(normals), np.int64), mean, precision), noise, normals, 1)
        for normal in normals:
            outputs = []
            for twin[feature] in [*np.eye(size), np.zeros(size)]:  # the estimate is linear in these
                outputs.append(machine(x, twin))
            slopes = np.array(outputs[:-1]) - outputs[-1]
            system = noise * slopes @ slopes.T + np.diag(precision[0])
            centre = np.linalg.solve(system, noise * slopes @ (targets - outputs[-1]) + precision[0] * mean[0])
            twin[feature] = centre + np.linalg.solve(np.linalg.cholesky(system).T, normal)
            feature += 1
    assert_allclose(np.vstack([block.parameters[:, :size] for block in blocks]), twin, atol=1e-3)
    assert_allclose(gibbs.estimates(blocks[0], blocks[2], blocks[1], factors, 1), machine(x, twin), atol=2e-3)


def test_latent_values_follow_the_truncated_normal_and_the_cuts_are_recovered():
    rng, cuts = np.random.default_rng(0), np.array([-np.inf, -1, 0.2, 1.5, np.inf])
    estimates, uniforms = rng.normal(0, 0.7, 20_000).astype(np.float32), rng.random(20_000, np.float32)
    levels = np.searchsorted(cuts, estimates + rng.normal(size=20_000)) - 1
    expected = estimates + stats.truncnorm.ppf(uniforms, cuts[levels] - estimates, cuts[levels + 1] - estimates)
    assert_allclose(probit.latents(cuts, levels, estimates, uniforms, 2), expected, atol=0.02)
    found = probit.first_cuts(levels)
    for _ in range(8):
        found = probit.better_cuts(found, levels, estimates)
    assert_allclose(found, cuts, atol=0.04)
