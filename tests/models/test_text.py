"""The model `text`, and the ridge regression and encoders under it."""

import os
import subprocess
import sys

import made_up
import made_up_shop as shop
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import konomi
from konomi import KonomiError
from konomi.data import features
from konomi.kernels import pairs
from konomi.models import Text, encoder, local_ridge, parse
from konomi.models.descriptions import Descriptions, Space
from konomi.models.local_ridge import Index
from konomi.recommender import prepare


def rows_of(described):
    """Training rows in which the items without any are still in the catalogue."""
    return prepare.training(shop.log(described), (1, 1), 0, False)


def best_new(spec, train):
    scores = made_up.dense(made_up.fit(parse(spec), train).scorer.spread(train.matrix))
    return scores[:, shop.NEW].argmax(axis=1)


def whole(vectors):
    return np.hstack([made_up.dense(vectors.terms), vectors.dense])


def test_dots_are_those_of_the_dense_rows():
    rng = np.random.default_rng(0)
    left, right = made_up.cells(rng, 6, 20), made_up.cells(rng, 9, 20)
    rows, partners = rng.integers(-1, 6, 30), rng.integers(-1, 9, (30, 4))
    expected = (left @ right.T)[rows[:, None], partners] * (rows[:, None] >= 0) * (partners >= 0)
    assert_allclose(pairs.dots(made_up.sparse(left), rows, made_up.sparse(right), partners), expected, rtol=1e-5)


def test_the_cosine_is_the_mean_of_scikit_learns_for_words_and_for_characters():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = ["red mug", "red spot cup", "blue mug", "tea towel"]  # no term twice, so the damping of counts is moot
    words = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(texts)
    characters = TfidfVectorizer(analyzer="char", ngram_range=(2, 3)).fit_transform([f" {each} " for each in texts])
    vectors = whole(Space.of(Descriptions(texts), 1)[1])
    expected = (words @ words.T + characters @ characters.T).toarray() / 2
    assert_allclose((vectors @ vectors.T)[:3, :3], expected[:3, :3], atol=1e-5)


@pytest.mark.parametrize("encoded", [False, True])
def test_with_few_items_the_weights_are_those_of_exact_kernel_ridge_regression(encoded):
    rng, texts = np.random.default_rng(0), [f"the {name}" for name in shop.items()["name"]]
    attributes = made_up.sparse(made_up.cells(rng, 32, 5))
    catalogue = Descriptions(texts, attributes, rng.normal(size=(32, 8)).astype(np.float32) if encoded else None)
    index = Index.of(catalogue, np.repeat([1, 0], [28, 4]), attributes=2)
    new = index.space.vectors(catalogue.take(shop.NEW))
    found = index.links(new, 0.5, 32)
    for row, vector in enumerate(whole(new)):
        near = found.weights.row(row)[0]
        assert set(near) == set(np.flatnonzero(whole(index.vectors) @ vector > 0))
        known = whole(index.vectors)[near]
        among, towards = known @ known.T, known @ vector
        expected = np.linalg.solve((among + among**2) / 2 + 0.5 * np.eye(len(near)), (towards + towards**2) / 2)
        assert_allclose(found.weights.row(row)[1], expected, atol=1e-4)


def test_the_bounded_search_finds_the_nearest_items_in_a_catalogue_of_common_words():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(60)]
    catalogue = Descriptions([" ".join(rng.choice(words, 4, replace=False)) for _ in range(3050)])
    index = Index.of(catalogue, np.repeat([1, 0], [3000, 50]), 1)
    assert index.holders.lengths.max() == local_ridge.HOLDERS < index.vectors.terms.transpose().lengths.max()
    new = index.space.vectors(catalogue.take(np.arange(3000, 3050)))
    exact = np.sort((new.terms.scipy() @ index.vectors.terms.scipy().T).toarray())[:, ::-1]
    assert_allclose(index.links(new, 1, 3050).cosines.data.reshape(50, -1)[:, :10], exact[:, :10], atol=0.01)


@pytest.mark.parametrize("spec", ["text", "content"])
@pytest.mark.parametrize("language", shop.WORDS)
@pytest.mark.parametrize("column", ["name", "description"])
def test_an_item_with_no_rows_is_known_by_its_text_alone(spec, language, column):
    described = shop.items(language).select("item_id", pl.col("name").alias(column))
    if column == "description":
        described = described.with_columns(name=pl.lit("#"))
    assert_array_equal(best_new(spec, rows_of(described)), np.arange(80) % shop.PATTERNS)


def test_attributes_count_beside_the_text():
    described = shop.items().with_columns(name=pl.lit("a thing"), pattern=pl.format("p{}", pl.col("item_id") % 4))
    assert_array_equal(best_new("text", rows_of(described)), np.arange(80) % shop.PATTERNS)
    assert len(set(best_new("text:attributes=0", rows_of(described)))) == 1


@pytest.mark.parametrize(
    ("name", "values", "prose"),
    [
        ("Description", ["mug", "mug", "cup"], True),
        ("blurb", ["a small mug with red spots", "a large plate with a fox on it"], True),
        ("商品紹介", ["赤い水玉模様の湯のみです", "森の動物を描いた大皿です"], True),
        ("details", ["the same long account of a product that comes in many colours, " * 2] * 5, True),
        ("category", ["Home > Kitchen > Mugs and cups"] * 3, False),
        ("brand", ["Acme", "Bolt and Sons"], False),
        ("image", [f"https://example.org/images/{number}.png" for number in range(3)], False),
    ],
)
def test_prose_is_never_a_category(name, values, prose):
    assert features.is_prose(pl.Series(name, values)) == prose
    if len(set(values)) < len(values):
        assert (features.encode(pl.DataFrame({name: values})) is None) == prose


def test_hashed_attributes_do_not_depend_on_the_other_rows():
    table = pl.DataFrame({"price": [1.0, 1.0, 9.0, None], "tags": [["a"], ["a", "b"], None, []], "brand": list("aabb")})
    together = features.hashed(table, table, 2**20)
    assert (together @ together.T).toarray().tolist() == [[3, 3, 0, 0], [3, 4, 0, 0], [0, 0, 2, 1], [0, 0, 1, 1]]
    assert (features.hashed(table[2:3], table, 2**20) != together[[2]]).nnz == 0


def test_it_joins_a_comparison_of_new_items_and_no_other(monkeypatch):
    monkeypatch.setattr(encoder, "installed", lambda: False)
    log = shop.log(shop.items())
    found = konomi.compare(log, split="new-items:0.3", trials=0).table
    scores = dict(found.filter(metric="ndcg@10").select("model", "value").iter_rows())
    assert scores["text"] > scores["random"] + 0.2
    assert not {"text", "content"} & set(konomi.compare(log, split="random:0.2", trials=0).table["model"])


def test_tuning_takes_the_encoder_if_it_is_installed_and_not_refused(monkeypatch):
    train = rows_of(shop.items())
    monkeypatch.setattr(encoder, "installed", lambda: True)
    assert Text().initial_settings(train, False).encoder == "multilingual"
    assert Text(encoder="none").initial_settings(train, False).encoder == "none"
    monkeypatch.setattr(encoder, "installed", lambda: False)
    assert Text().initial_settings(train, False).encoder == "none"
    assert 'pip install "sentence-transformers>=' in Text(encoder=shop.SMALL_ENCODER).unsuited(train)


def test_without_the_hub_the_default_encoder_gives_the_plain_result_and_a_note(tmp_path):
    script = """
import made_up_shop as shop, konomi
plain, asked = (konomi.train(shop.log(shop.items()), f"text:encoder={each}") for each in ("none", "multilingual"))
assert plain.recommend().equals(asked.recommend()) and asked.info["encoder"] == "none"
"""
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Items are compared without an encoder") == 1


def test_an_encoder_that_was_asked_for_and_is_not_there_is_one_message(tmp_path):
    pytest.importorskip("sentence_transformers")
    with pytest.raises(KonomiError, match=r"^text cannot load the encoder [^\n]* or encoder=none\.$"):
        konomi.train(shop.log(shop.items()), Text(encoder=str(tmp_path / "missing")))


def test_a_real_encoder_links_words_that_share_no_letters():
    assert_array_equal(best_new(f"text:encoder={shop.small_encoder()}", rows_of(shop.synonyms())), np.arange(80) % 4)
    assert (best_new("text", rows_of(shop.synonyms())) == np.arange(80) % 4).mean() < 0.6
