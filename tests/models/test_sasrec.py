from dataclasses import replace

import made_up
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from konomi import KonomiError
from konomi.data.events import Events
from konomi.kernels.attention import attend
from konomi.models import Context, Queries, Training, parse
from konomi.models.scorers.transformer import Transformer
from konomi.models.training import Features


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def queries(histories, n_items, values=None):
    """Each history is a list of steps, and a step is an item or a tuple of items. `values` is by item."""
    rows = [
        (user, item, time)
        for user, steps in enumerate(histories)
        for time, step in enumerate(steps)
        for item in np.atleast_1d(step)
    ]
    users, items, times = np.array(rows, np.int32).reshape(-1, 3).T.copy()
    values, everyone = np.array(values or [1] * n_items, np.float32), np.arange(len(histories), dtype=np.int32)
    events = Events.of(users, len(histories), items, values[items], times.astype(np.int64))
    return Queries(*events.merged(n_items, add=True), everyone, np.zeros(len(histories), bool), lambda: events, list)


def training(histories, n_items, repeats=False, **more):
    return Training("events", queries(histories, n_items), (1, 1), 1, repeats, **more)


def fit(spec, train, seed=0, threads=1, **more):
    return parse(spec).fit(train, Context(np.random.default_rng(seed), threads, **more))


def best(scorer, *histories, repeats=False):
    block = queries(histories, len(scorer.items))
    scores = scorer.score(block)
    if not repeats:
        scores[block.matrix.rows, block.matrix.indices] = -np.inf
    return scores.argmax(axis=1).tolist()


def walks(n_items, users=200, steps=6):
    """Everyone goes from item i to item i + 1."""
    return [[(user + step) % n_items for step in range(steps)] for user in range(users)]


def made_up_transformer(blocks, heads, length, n_items=30, factors=12):
    rng = np.random.default_rng(0)
    shapes = (n_items, factors), (blocks, 6, factors, factors), (blocks, factors), (blocks, heads, length)
    return Transformer(*(rng.normal(0, 0.4, shape).astype(np.float32) for shape in (*shapes, factors, factors)))


@pytest.mark.parametrize("heads", [1, 3])
def test_attention_is_a_softmax_over_each_run(heads):
    rng = np.random.default_rng(0)
    asked, keys, values, bias = (rng.normal(0, 3, shape) for shape in [(3, 21), (9, 21), (9, 21), (heads, 6)])
    first, last = np.array([0, 1, 3]), np.array([0, 4, 8])
    found = attend(asked, keys, values, first, last, bias)
    for row in range(3):
        run = np.arange(first[row], last[row] + 1)
        for head, columns in enumerate(np.split(np.arange(21), heads)):
            odds = np.exp(keys[run][:, columns] @ asked[row, columns] + bias[head, last[row] - run])
            assert_allclose(found[row, columns], odds @ values[run][:, columns] / odds.sum(), atol=1e-3)


@pytest.mark.parametrize(("blocks", "heads"), [(1, 1), (1, 2), (3, 4)])
def test_serving_gives_what_the_trained_network_gave_at_every_step_of_a_packed_window(torch, blocks, heads):
    from konomi.models.torch.transformer import Layers

    scorer, histories = made_up_transformer(blocks, heads, 8), [[3, (4, 9), 3, 7, 1], [2], [8, (0, 1, 2)]]
    layers = Layers(*(torch.tensor(getattr(scorer, name)) for name in Layers._fields))
    inputs = np.array([scorer.items[np.atleast_1d(step)].sum(axis=0) for steps in histories for step in steps])
    trained = layers.forward(torch.tensor(inputs), torch.tensor([[0, 0, 0, 0, 0, 1, 2, 2]]), lambda x: x)
    prefixes = [steps[: end + 1] for steps in histories for end in range(len(steps))]
    assert_allclose(scorer.user_vectors(queries(prefixes, 30)), trained.numpy(), atol=1e-4)


def test_only_the_last_steps_are_read_and_an_empty_history_gets_no_scores():
    scorer, block = made_up_transformer(2, 2, 3), queries([[9, 8, 1, 2, 3], [], [1, 2, 3], [2, 1, 3]], 30)
    scores = scorer.score(block)
    assert_allclose(scores[0], scores[2], atol=1e-5)
    assert np.isnan(scores[1]).all() and np.abs(scores[2] - scores[3]).max() > 0.01
    assert np.isnan(scorer.score(block.take(np.array([1])))).all()
    candidates = made_up.sparse(np.ones((4, 30), np.float32))
    assert_allclose(scorer.score_candidates(block, candidates), np.nan_to_num(scores).ravel(), atol=1e-5)


def test_arrays_that_make_no_network_are_refused():
    scorer = made_up_transformer(1, 2, 4)
    for shape in [(1, 5, 4), (1, 0, 4), (1, 2, 0)]:
        with pytest.raises(ValueError, match="a transformer needs"):
            replace(scorer, distance_bias=np.zeros(shape, np.float32))
    with pytest.raises(KonomiError, match="multiple of heads"):
        parse("sasrec:factors=10,heads=4")


def test_the_written_out_loss_has_autograds_values_and_gradients(torch):
    from konomi.models.torch.transformer import log_partition

    rng, skipped = np.random.default_rng(0), torch.tensor([0, 6, 6, 19])
    outputs, negatives, offsets = (torch.tensor(rng.normal(0, 2, shape)) for shape in [(4, 3), (5, 3), 5])
    logits = (outputs @ negatives.T + offsets).flatten().index_fill(0, skipped, -np.inf).view(4, 5)
    assert_allclose(log_partition(outputs, negatives, offsets, skipped), logits.logsumexp(dim=1))
    assert torch.autograd.gradcheck(
        log_partition, (outputs.requires_grad_(), negatives.requires_grad_(), offsets, skipped)
    )


@pytest.mark.parametrize("repeats", [False, True])
def test_a_batch_skips_the_right_answers_and_what_no_list_would_hold(repeats):
    from konomi.models.torch.batches import Sequences

    rng = np.random.default_rng(0)
    histories = [[tuple(rng.integers(40, size=2)) for _ in range(rng.integers(1, 9))] for _ in range(30)]
    sequences, steps = Sequences(training(histories, 40, repeats), "presence", 25), [s for h in histories for s in h]
    windows, owners = sequences.windows(5, None, rng), [user for user, h in enumerate(histories) for _ in h]
    assert set(windows.ravel()) == {at for at in range(len(steps) - 1) if owners[at] == owners[at + 1]}
    batch, expected = sequences.batch(windows, rng), set()
    for at, step in enumerate(windows.ravel()):
        mine = [each for each in windows[at // 5, : at % 5 + 1] if owners[each] == owners[step] and each <= step]
        skipped = {item for each in [step + 1, *([] if repeats else mine)] for item in steps[each]}
        expected |= {at * len(batch.negatives) + place for place, item in enumerate(batch.negatives) if item in skipped}
    assert set(batch.skipped) == expected


def test_weighted_negatives_count_every_item_once_on_average():
    from konomi.models.torch.batches import Sequences

    rng, total = np.random.default_rng(0), np.zeros(21)
    sequences = Sequences(training([[0, item] for item in range(1, 20)], 21), "presence", 8)
    for _ in range(1500):
        batch = sequences.batch(np.array([[0]]), rng)
        total[batch.negatives] += np.exp(batch.offsets) / 1500
    assert_allclose(total, [1] * 20 + [0], atol=0.15)


@pytest.mark.parametrize("settings", ["", ",negatives=8", ",blocks=2,heads=4,length=3"])
def test_it_learns_what_comes_next(torch, settings):
    scorer = fit(f"sasrec:epochs=8{settings}", training(walks(40), 40))
    assert best(scorer, [5], [10, 11, 12], [38, 39]) == [6, 13, 0]
    assert scorer.facts["epochs"] == 8


def test_it_looks_past_the_last_step_and_learns_repeats(torch):
    histories = [[first, 10 + middle, first] for first in range(6) for middle in range(6)] * 15
    scorer = fit("sasrec:epochs=8", training(histories, 16, repeats=True))
    assert best(scorer, [2, 11], [4, 11], repeats=True) == [2, 4]


def test_a_basket_predicts_the_next_whatever_the_order_of_its_rows(torch):
    histories = [[(at, at + 10), (at + 20, at + 30)] for at in range(10)] * 30
    mirrored = [[step[::-1] for step in steps] for steps in histories]
    one, other = (fit("sasrec:epochs=12", training(each, 40)) for each in (histories, mirrored))
    assert_array_equal(one.items, other.items)
    assert set(np.argsort(one.score(queries([[(13, 3)]], 40))[0, 20:])[-2:] + 20) == {23, 33}


@pytest.mark.parametrize(("input", "expected"), [("presence", 1), ("liked", 2), ("counts", 2)])
def test_input_weighs_the_things_to_predict(torch, input, expected):
    train = Training("events", queries([[0, 1], [0, 1], [0, 2]] * 100, 3, [1, 1, 1000]), (1, 1000), 500)
    assert best(fit(f"sasrec:epochs=10,input={input}", train), [0]) == [expected]


def test_attributes_place_an_item_that_nobody_took(torch):
    kinds = np.arange(44) % 4
    features = Features(made_up.sparse(np.eye(4, dtype=np.float32)[kinds]), np.zeros(4), np.zeros(4, bool))
    any_of_the_next_kind = np.array(walks(4, users=400)) + 4 * np.random.default_rng(0).integers(10, size=(400, 6))
    train = training(any_of_the_next_kind.tolist(), 44, item_features=features)
    scores = fit("sasrec:epochs=6,side=true", train).score(queries([[0], [1], [42], [43]], 44))
    assert scores[:, 40:].argmax(axis=1).tolist() == [1, 2, 3, 0]
    assert parse("sasrec:side=true").described(train).all() and not parse("sasrec").described(train).any()


def test_it_stops_early_on_held_out_steps_that_it_never_trains_on(torch, monkeypatch):
    from konomi.models.torch.batches import Sequences

    train = training(np.random.default_rng(0).integers(50, size=(1100, 11)).tolist(), 50)
    gains, scorers, trained_on, batch = iter([1, 3, 2, 2, 2, 9]), [], set(), Sequences.batch

    def ndcg(sequences, scorer, held_out, threads):
        assert len(held_out.users) == 440 and not trained_on & set(sequences.indptr[held_out.users + 1] - 1)
        return next(gains)

    def watched(sequences, windows, rng):
        trained_on.update(windows.ravel() + 1)
        return batch(sequences, windows, rng)

    monkeypatch.setattr(Sequences, "ndcg", ndcg)
    monkeypatch.setattr(Sequences, "batch", watched)
    scorer = fit("sasrec:factors=8", train, step=lambda done, total, scorer: scorers.append(scorer()))
    assert len(scorers) == 5 and scorer.facts["epochs"] == 2 and len(trained_on) == 11_000 - 440
    assert_array_equal(scorer.items, scorers[1].items)


def test_the_held_out_measure_is_ndcg_among_unseen_items():
    from konomi.models.torch.batches import HeldOut, Sequences

    histories, scorer = walks(30, users=20), made_up_transformer(1, 2, 4)
    scores, gains = scorer.score(queries([steps[:-1] for steps in histories], 30)), []
    for row, steps in zip(scores, histories, strict=True):
        gains.append(1 / np.log2(2 + (np.delete(row, steps) > row[steps[-1]]).sum()))
    held_out = HeldOut(np.arange(20), np.array([steps[-1] for steps in histories]))
    assert Sequences(training(histories, 30), "presence", 5).ndcg(scorer, held_out, 1) == pytest.approx(np.mean(gains))


def test_the_seed_alone_decides_and_pytorch_is_left_as_it_was(torch):
    def state():
        return torch.get_num_threads(), torch.get_deterministic_debug_mode(), torch.get_rng_state().tolist()

    train, before = training(walks(700, users=2500, steps=11), 700), state()
    one, three, other = (fit("sasrec:epochs=1", train, *each).items for each in [(0, 1), (0, 3), (1, 1)])
    assert_array_equal(one, three)
    assert np.abs(one - other).max() > 0.01 and state() == before


def test_a_gpu_is_asked_for_deterministic_kernels_while_it_trains(torch, monkeypatch):
    from konomi.models.torch.device import training_device

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with training_device(2) as device:
        assert device.name == "cuda" and torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_it_needs_someone_with_two_steps():
    assert "needs times" in parse("sasrec").unsuited(training([[(0, 1)], [2]], 3))


def test_the_default_takes_fewer_epochs_on_a_larger_log():
    small, large = (training(walks(600, users=users, steps=51), 600) for users in (100, 3000))
    assert 4 < parse("sasrec:blocks=4").most_epochs(large) < parse("sasrec:blocks=4").most_epochs(small) == 40
    assert parse("sasrec:epochs=77").most_epochs(large) == 77
