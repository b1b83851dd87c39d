"""Sparse matrices, their products and the best k, each beside a naive twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import cells, dense, rngs, sparse, widths
from numpy.testing import assert_allclose, assert_array_equal

from konomi.kernels import csr, inverse, mixing, products, sequence, simd, topk


@given(rngs, widths)
def test_a_sparse_matrix_behaves_as_its_dense_twin(rng, width):
    twin = cells(rng, 9, width)
    matrix, (rows, columns) = sparse(twin), np.indices(twin.shape).reshape(2, -1)
    assert_array_equal(dense(matrix.transpose()), twin.T)
    assert_array_equal(dense(matrix.where(matrix.data > 2)), twin * (twin > 2))
    assert_array_equal(dense(csr.Csr.stack([matrix, matrix])), np.vstack([twin, twin]))
    assert_array_equal(matrix.row_sums(matrix.data), twin.sum(axis=1))
    assert_array_equal(matrix.column_sums(matrix.data), twin.sum(axis=0))
    assert_array_equal(np.append(matrix.data, 0)[matrix.find(rows, columns)], twin.ravel())
    assert (matrix.find(np.full(width, -1), np.arange(width)) == -1).all()
    for wanted in ([3], [-1], [8, -1, 0, 8], []):
        assert_array_equal(dense(matrix.take(np.array(wanted, int))), np.vstack([twin, 0 * twin[0]])[wanted])


@given(rngs, widths)
def test_a_union_holds_the_sums_with_ascending_columns(rng, width):
    left, right = cells(rng, 9, width), cells(rng, 9, width)
    np.testing.assert_equal(sparse(left).union(sparse(right)), sparse(left + right))
    np.testing.assert_equal(sparse(left).union(csr.Csr.empty(9)), sparse(left))


@given(rngs, st.integers(0, 5), st.booleans())
def test_runs_are_the_starts_of_some_rows(rng, count, shortened):
    matrix, rows = sparse(cells(rng, 9, 8, 0.6)), rng.integers(-1, 9, count)
    lengths = rng.integers(matrix.lengths[rows] + 1) if shortened else matrix.lengths[rows]
    expected = [
        range(matrix.indptr[row], matrix.indptr[row] + n * (row >= 0)) for row, n in zip(rows, lengths, strict=True)
    ]
    indptr, entries = csr.runs(matrix.indptr, rows, lengths if shortened else None)
    assert np.diff(indptr).tolist() == [len(each) for each in expected]
    assert np.arange(len(matrix.data))[entries].tolist() == [at for each in expected for at in each]


@given(rngs, st.integers(0, 200), st.sampled_from(["none", "rising", "any"]))
def test_rows_by_user_and_time_are_a_stable_sort(rng, size, clock):
    users, times = rng.integers(7, size=(2, size))
    times = {"none": None, "rising": np.sort(times), "any": times}[clock]
    starts, order = sequence.by_user_and_time(users, 9, times)
    assert_array_equal(order, np.lexsort([users] if times is None else [times, users]))
    assert_array_equal(np.diff(starts), np.bincount(users, minlength=9))


@given(rngs, st.integers(0, 200))
def test_grouping_is_a_stable_sort(rng, size):
    keys = rng.integers(7, size=size)
    starts, order = csr.group(keys, 9)
    assert_array_equal(order, np.argsort(keys, kind="stable"))
    assert_array_equal(np.diff(starts), np.bincount(keys, minlength=9))


@given(rngs, st.booleans(), st.booleans())
def test_merging_keeps_the_latest_value_or_the_sum(rng, add, timed):
    rows, columns, values, times = rng.integers(5, size=(4, 60))
    expected = {}
    for at in np.argsort(times * timed, kind="stable"):
        cell = rows[at], columns[at]
        expected[cell] = values[at] + add * expected.get(cell, [0])[0], times[at]
    matrix, latest = csr.merge(rows, columns, values, times if timed else None, (6, 7), add)
    assert list(zip(matrix.rows, matrix.indices, strict=True)) == sorted(expected)
    assert matrix.data.tolist() == [expected[cell][0] for cell in sorted(expected)]
    assert latest.tolist() == [expected[cell][1] for cell in sorted(expected)] if timed else latest is None


@given(rngs, widths, st.sampled_from([0.03, 0.5]))
def test_products_equal_numpy(rng, width, density):
    left, right = cells(rng, 11, 13, density), cells(rng, 13, width, density)
    assert_array_equal(dense(products.times_sparse(sparse(left), sparse(right))), left @ right)
    assert_array_equal(products.times_dense(sparse(left), np.asfortranarray(right), 2), left @ right)
    assert_array_equal(products.lower_gram(sparse(right), 2), np.tril(right.T @ right))
    vectors = cells(rng, 11, width)
    assert_array_equal(products.at_cells(sparse(left), vectors, right), (vectors @ right.T)[left > 0])


@given(rngs, widths, st.sampled_from([1, 3, 500]), st.booleans())
def test_the_nearest_rows_are_the_largest_scaled_products(rng, height, k, jaccard):
    twin = np.sign(cells(rng, height, 12))
    sizes, shared, rows = twin.sum(axis=1), twin @ twin.T, sparse(twin)
    expected = shared / ((sizes[:, None] + sizes - shared if jaccard else sizes[:, None] * sizes) + 2)
    np.fill_diagonal(expected, 0)
    own = np.arange(height)
    found = products.nearest(rows, rows.transpose(), (sizes, sizes), k, own=own, shrinkage=2, jaccard=jaccard)
    for row, values in enumerate(expected):
        best = [column for column in np.argsort(-values, kind="stable")[:k] if values[column]]
        assert found.row(row)[0].tolist() == best
        assert_allclose(found.row(row)[1], values[best], rtol=1e-6)


@pytest.mark.parametrize("size", [1, 7, 288, 289, 1200])
def test_the_inverse_equals_lapack_with_the_same_bits_at_any_thread_count(size):
    rows = np.sign(cells(np.random.default_rng(size), 300, size))
    matrix = rows.T @ rows + 50 * np.eye(size, dtype=np.float32)
    one, three = np.tril(matrix), np.tril(matrix)
    with inverse.pool.serial_blas():
        inverse.invert(one, 1, lambda *_: None)
        inverse.invert(three, 3, lambda *_: None)
    assert_allclose(one, np.linalg.inv(matrix.astype(float)), atol=1e-6)
    assert_array_equal(one, three)


@pytest.mark.parametrize("form", ["dense", "sparse", "shared"])
@given(rngs, widths, st.sampled_from([1, 2, 10, 200]))
def test_the_best_k_equal_a_full_sort(form, rng, width, k):
    scores = rng.choice(np.array([-2, 0, 1, 1, 3, np.nan, -np.inf], np.float32), (6, width))
    banned, allowed, ties = cells(rng, 6, width), rng.random(width) < 0.8, rng.permutation(width).astype(np.int32)
    given = {"dense": scores, "sparse": sparse(scores), "shared": scores[0]}[form]
    top = topk.choose(given, k, sparse(banned), allowed, ties)
    for row, values in enumerate(scores[[0] * 6] if form == "shared" else scores):
        usable = np.isfinite(values) & allowed & (banned[row] == 0) & ((values != 0) | (form != "sparse"))
        best = sorted(np.flatnonzero(usable), key=lambda column: (-values[column], ties[column]))[:k]
        assert top.columns[row].tolist() == best + [-1] * (k - len(best))
        assert top.lengths[row] == len(best)
        assert_array_equal(top.scores[row, : len(best)], values[best])


@given(rngs, widths, st.sampled_from([1, 5, 200]))
def test_short_rows_continue_down_an_order_at_lower_scores(rng, width, k):
    banned, order = cells(rng, 6, width), rng.permutation(width).astype(np.int32)
    top = topk.choose(sparse(cells(rng, 6, width, 0.1)), k, sparse(banned), np.ones(width, bool), order)
    before = [columns[columns >= 0].tolist() for columns in top.columns]
    allowed = rng.random(width) < 0.8
    topk.follow(order, -order.argsort().astype(np.float32), allowed, sparse(banned), top)
    for row, own in enumerate(before):
        expected = (
            own + [column for column in order[allowed[order]] if column not in own and not banned[row, column]]
        )[:k]
        assert top.columns[row, : top.lengths[row]].tolist() == expected
        assert (np.diff(top.scores[row, : len(expected)]) <= 0).all()


@given(rngs, widths)
def test_mixing_adds_a_linear_and_a_root_term_and_nothing_for_nan(rng, width):
    scores = cells(rng, 5, width) * rng.choice(np.array([1, -1], np.float32), width)
    scales, weights = rng.random(5, np.float32), rng.standard_normal((5, 2))
    for given_scores, twin in [(np.where(scores, scores, np.nan), scores), (sparse(scores), scores), [scores[0]] * 2]:
        total, z = np.ones((5, width), np.float32), twin * scales[:, None]
        mixing.add(total, given_scores, scales, weights)
        assert_allclose(total, 1 + weights[:, :1] * z.clip(-4) + weights[:, 1:] * np.sqrt(z.clip(0)), atol=1e-5)


@given(widths)
def test_padding_adds_zeros_and_starts_on_a_cache_line(width):
    copy = simd.padded(np.ones((3, width)))
    assert (copy.shape[1] % simd.LANES, copy.ctypes.data % 64) == (0, 0)
    assert copy.sum() == copy[:, :width].sum() == 3 * width


@given(rngs, widths, st.booleans())
def test_large_products_take_fewer_bytes_and_give_the_same(rng, width, binary):
    twin = np.sign(cells(rng, 20, width)) if binary else cells(rng, 20, width)
    rows, ones = sparse(twin), np.ones(20)
    usual = products.nearest(rows, rows.transpose(), (ones, ones), 20, own=np.arange(20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_LARGE", 1)
        assert_allclose(products.lower_gram(rows, 2), np.tril(twin.T @ twin), rtol=1e-5)
        lean = products.nearest(rows, rows.transpose(), (ones, ones), 20, own=np.arange(20))
    assert_allclose(dense(lean), dense(usual), rtol=1e-5)
