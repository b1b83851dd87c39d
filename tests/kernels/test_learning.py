"""The kernels that learn, each beside a naive twin."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import cells, dense, rngs, sparse, widths
from numpy.testing import assert_allclose, assert_array_equal

from konomi.kernels import agreement, als, machines, noise, sequence, sgd
from konomi.kernels.csr import Csr
from konomi.kernels.simd import padded


def vectors(rng, rows, width):
    return padded(rng.normal(0, 0.3, (rows, width)))


def similarity(x, y, measure):
    x, y = (each[(x > 0) & (y > 0)].astype(float) for each in (x, y))
    if not len(x):
        return 0
    if measure == agreement.MSD:
        return 1 / (1 + np.mean((x - y) ** 2))
    if measure == agreement.PEARSON:
        return np.corrcoef(x, y)[0, 1] if x.std() and y.std() else 0
    shrunk = (len(x) - 1) / (len(x) - 1 + 7) if measure == agreement.SHRUNK_COSINE else 1
    return shrunk * x @ y / np.sqrt((x @ x) * (y @ y))


@given(rngs, widths, st.integers(0, 3))
def test_neighbours_are_all_positive_similarities_best_first(rng, width, measure):
    twin = cells(rng, 9, width, 0.5)
    found = agreement.neighbours(sparse(twin), sparse(twin.T), measure, 7, np.arange(9))
    expected = np.array([[similarity(x, y, measure) for y in twin] for x in twin]).clip(0)
    np.fill_diagonal(expected, twin.any(axis=1))
    assert_allclose(dense(found), expected, atol=1e-6)
    for columns, values in map(found.row, range(9)):
        assert_array_equal(np.lexsort((columns, -values)), np.arange(len(columns)))


@given(rngs, widths, st.sampled_from([1, 3, 50]), st.integers(1, 3))
def test_the_first_k_neighbours_with_an_opinion_vote(rng, width, k, min_k):
    weights, opinions = cells(rng, 5, 12, 0.7), cells(rng, 12, width, 0.5)
    expected = np.zeros((5, width))
    for row, column in np.ndindex(expected.shape):
        voters = np.flatnonzero(weights[row] * opinions[:, column])[:k]
        if len(voters) >= min_k:
            expected[row, column] = np.average(opinions[voters, column], weights=weights[row, voters])
    assert_allclose(agreement.vote(sparse(weights), sparse(opinions), k, min_k), expected, rtol=1e-5)


@given(rngs, widths | st.just(64))
def test_conjugate_gradients_reach_the_least_squares_solution(rng, width):
    weights, other, own = cells(rng, 6, 45, 0.5), vectors(rng, 45, width), vectors(rng, 6, width)
    gram, penalties = 0.1 * other.T @ other, 1 + rng.random(6)
    als.improve(sparse(weights), other, gram, penalties, 60, own, 2)
    for found, w, penalty in zip(own, weights, penalties, strict=True):
        system = gram + penalty * np.eye(len(gram)) + (other.T * w) @ other
        assert_allclose(found, np.linalg.solve(system, w @ other), atol=2e-4)


@given(rngs, widths)
def test_a_squared_epoch_steps_both_vectors_from_their_old_values(rng, width):
    grid = sgd.grid(sparse(cells(rng, 7, 9) / 5), 0, 1)
    users, items = (sgd.Side(vectors(rng, rows, width), np.zeros(rows, np.float32)) for rows in (7, 9))
    p, a, q, b = (each.astype(float) for each in (*users, *items))
    sgd.squared_epoch(grid, users, items, (0.02, 0.03, 0.1), rng, 1)
    for u, i, value in zip(*grid[1:], strict=True):
        error = value - a[u] - b[i] - p[u] @ q[i]
        a[u], b[i] = a[u] + 0.03 * (error - 0.1 * a[u]), b[i] + 0.03 * (error - 0.1 * b[i])
        p[u], q[i] = p[u] + 0.02 * (error * q[i] - 0.1 * p[u]), q[i] + 0.02 * (error * p[u] - 0.1 * q[i])
    for found, expected in zip((*users, *items), (p, a, q, b), strict=True):
        assert_allclose(found, expected, atol=1e-5)


def test_the_grid_holds_each_entry_once_and_tasks_of_a_round_share_no_vector():
    twin = cells(np.random.default_rng(0), 3000, 700)
    grid = sgd.grid(sparse(twin), 0, 2)
    assert len(grid.starts) == 4
    assert len(set(zip(grid.users.tolist(), grid.items.tolist(), strict=True))) == np.count_nonzero(twin)
    assert_array_equal(twin[grid.users, grid.items], grid.values)
    for shift, side in itertools.product(range(4), (grid.users, grid.items)):
        touched = [np.unique(side[slice(*grid.starts[at, (at + shift) % 4 :][:2])]) for at in range(4)]
        assert sum(map(len, touched)) == len(np.unique(np.concatenate(touched)))


@given(rngs, widths)
def test_a_pairwise_epoch_raises_each_item_above_one_that_the_user_lacks(rng, width):
    users, items = vectors(rng, 3, width), vectors(rng, 5, width)
    users[:, -1] = 1
    p, q = users.astype(float), items.astype(float)
    # The first user lacks only item 2. The others have everything and nothing, so they yield no pair.
    sgd.pairwise_epoch(sparse(np.array([[1, 1, 0, 1, 1], [1] * 5, [0] * 5])), users, items, (0.1, 0.05), rng, 1)
    for i in (0, 1, 3, 4):
        step, old = 0.1 / (1 + np.exp(p[0] @ (q[i] - q[2]))), p[0].copy()
        p[0, :-1] = (0.995 * old + step * (q[i] - q[2]))[:-1]
        q[i], q[2] = 0.995 * q[i] + step * old, 0.995 * q[2] - step * old
    assert_allclose(users, p, atol=1e-5)
    assert_allclose(items, q, atol=1e-5)


@pytest.mark.parametrize("ranking", [False, True])
@given(rngs, st.sampled_from([1, 8, 11]))
def test_a_factorisation_machine_steps_down_its_gradient(ranking, rng, width):
    user, liked, other = np.kron(np.eye(3), [1, 0.5]).astype(np.float32)
    v, w = vectors(rng, 6, width), rng.normal(0, 0.3, 6).astype(np.float32)

    def estimate(x):
        return x @ w + sum(x[j] * x[k] * v[j] @ v[k] for j, k in itertools.combinations(range(6), 2))

    def slopes(x):
        return np.column_stack([x, x[:, None] * (x @ v - x[:, None] * v)])

    if ranking:
        margin = estimate(user + liked) - estimate(user + other)
        expected = (slopes(user + liked) - slopes(user + other)) / (1 + np.exp(margin))
    else:
        expected = (2 - estimate(user + liked)) * slopes(user + liked)
    expected -= 0.1 * np.column_stack([w, v]) * (user + liked + ranking * other > 0)[:, None]
    expected[:, 0] /= np.sqrt(1 + expected[:, 0] ** 2)  # AdaGrad's sums count the step being taken
    expected[:, 1:] /= np.sqrt(1 + np.mean(expected[:, 1:] ** 2, axis=1, keepdims=True))
    expected = np.column_stack([w, v]) + 0.2 * expected
    model = machines.Machine.of(v, sparse(user[None]), sparse(np.array([liked, other])), 0.2, 0.1, 1)
    model.weights[:] = w
    machines.epoch(model, sparse(np.array([[2, 0]])), np.arange(2 * ranking, dtype=np.int32), rng, 1)
    assert_allclose(np.column_stack([model.weights, model.vectors]), expected, atol=1e-5)


def machine_with_an_attribute(holders, n_items, groups):
    """Users that have one attribute or not, and plain items."""
    n_users = len(holders)
    ids = np.eye(n_users + n_items, n_users + n_items + 1)
    ids[:n_users, -1] = holders
    start = vectors(np.random.default_rng(0), n_users + n_items + 1, 8)
    return machines.Machine.of(start, sparse(ids[:n_users]), sparse(ids[n_users:]), 0.2, 0.1, groups)


@pytest.mark.parametrize("ranking", [False, True])
def test_a_factorisation_machine_learns_the_same_on_any_number_of_threads(ranking):
    twin, learned = cells(np.random.default_rng(0), 3000, 12, 0.8), []  # many users have a whole group of items
    for threads in (1, 3):
        model = machine_with_an_attribute(np.ones(3000), 12, 4)
        machines.epoch(model, sparse(twin), np.arange(12 * ranking, dtype=np.int32), np.random.default_rng(0), threads)
        learned.append(np.column_stack([model.weights, model.vectors]))
    assert_array_equal(*learned)
    assert_array_equal(learned[0][-4:], learned[0][[-1] * 4])  # the attribute's copies


def test_an_attribute_that_one_group_meets_keeps_all_that_it_learned():
    learned = []
    for groups in (1, 2):
        model = machine_with_an_attribute([0, 1], 2, groups)
        machines.epoch(model, sparse(2 * np.eye(2)), np.zeros(0, np.int32), np.random.default_rng(0), 1)
        learned.append(np.column_stack([model.weights, model.vectors])[:5])
    assert learned[0][4, 0] > 0.1
    assert_allclose(*learned, atol=1e-6)


@given(rngs, widths, st.sampled_from([1, 4, 10**6]))
def test_order_and_steps_follow_time_alone(rng, width, moments):
    matrix = sparse(cells(rng, 5, width, 0.6))
    times, rows = rng.integers(moments, size=len(matrix.data)), matrix.rows
    assert_array_equal(sequence.sort_rows(matrix.indptr, times), np.lexsort((times, rows)))
    mine = rows[:, None] == rows
    later, same = (mine & (times > times[:, None])).sum(axis=1), (mine & (times == times[:, None])).sum(axis=1)
    assert_array_equal(sequence.steps_back(matrix.indptr, times), later + (same - 1) / 2)


@given(rngs, widths, st.sampled_from([0.3, 50]))
def test_a_history_fades_from_its_latest_entries(rng, width, recency):
    matrix = sparse(twin := cells(rng, 5, width, 0.6))
    steps = np.where(twin != 0, rng.integers(9, 30, twin.shape), 99)
    fading = np.exp((steps.min(axis=1, keepdims=True) - steps) / recency)
    found = sequence.faded(matrix, steps[matrix.rows, matrix.indices].astype(np.float32), recency)
    assert_allclose(dense(found), twin * fading * (fading > 1e-6), rtol=1e-4)


@given(rngs, st.sampled_from([1, 9, 40]), st.sampled_from([1, 6, 10**6]), st.sampled_from([2, 5]), st.booleans())
def test_successors_fade_with_distance_and_share_ties_evenly(rng, width, moments, window, back):
    matrix, back = sparse(cells(rng, 4, width, 0.7)), 0.3 * back
    times, expected = rng.integers(moments, size=len(matrix.data)), np.zeros((width, width))
    steps = sequence.steps_back(matrix.indptr, times)
    for start, stop in itertools.pairwise(matrix.indptr):
        for a, b in itertools.permutations(range(start, stop), 2):
            gap = steps[a] - steps[b]
            distance = abs(gap) or 2 * np.sum(times[start:stop] == times[a]) // 3 / 2
            way = 1 if gap > 0 else back if gap < 0 else (1 + back) / 2
            expected[matrix.indices[a], matrix.indices[b]] += way * np.exp(-distance / 2) * (distance <= window)
    found = sequence.successors(matrix, times, window, 2, back, 2)
    assert_allclose(dense(Csr(*found)), expected, atol=1e-5)


def test_noise_is_uniform_and_depends_only_on_its_keys():
    first, second = np.arange(200)[:, None], np.arange(200)
    draws = noise.uniform(1, first, second)
    assert_array_equal(noise.uniform(1, first[::-1], second[5:9]), draws[::-1, 5:9])
    assert_allclose(np.histogram(draws, 10, (0, 1))[0], 4000, rtol=0.05)
    for other in (noise.uniform(2, first, second), np.roll(draws, 1, 0), np.roll(draws, 1, 1)):
        assert abs(np.corrcoef(draws.ravel(), other.ravel())[0, 1]) < 0.02
