import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up import cells, dense, rngs, sparse, widths
from models.histories import fit, training
from numpy.testing import assert_allclose

from konomi.kernels import walks


@given(rngs, widths, st.sampled_from([1, 3, 1000]))
def test_the_square_is_taken_from_each_rows_first_entries(rng, width, most):
    full = cells(rng, width, width)
    head = full * (np.cumsum(full > 0, axis=1) <= most)
    assert_allclose(walks.squared_at_cells(sparse(full), most, 2), (head @ head)[full > 0])


@given(rngs, st.sampled_from([0.5, 1]), st.sampled_from([0, 0.4, 1]))
def test_the_weights_follow_the_formula(rng, alpha, sharpen):
    train = training(*(rng.random((30, 20)) < 0.15).nonzero())
    x = dense(train.matrix).astype(float)
    x *= x.sum(axis=1, keepdims=True) ** (1 - alpha)
    users, items = x.sum(axis=1, keepdims=True), x.sum(axis=0)
    r = x / np.sqrt(users * items)
    p = r.T @ r
    expected = (p - sharpen * p @ p).clip(0) * (items / items[:, None]) ** 0.3
    np.fill_diagonal(expected, 0)
    assert_allclose(dense(fit(f"graph:alpha={alpha},sharpen={sharpen}", train).weights), expected, atol=1e-5)


def test_an_item_keeps_a_bounded_number_of_weights():
    train = training(*(np.random.default_rng(0).random((50, 80)) < 0.3).nonzero())
    assert fit("graph:k=5", train).weights.lengths.max() == 5
