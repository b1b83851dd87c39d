"""Time one contender on one job of speed.py, in this process: `contenders.py JOB CONTENDER DATA OPTIONS OUT`.

A contender is a function named after its library, listed under its jobs. It puts the rows into that library's own
container, off the clock, and returns `work`, which is timed, and `answer`, which turns what `work` returned into
estimates for the test rows or lists for the users in `rows.judged`.
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from harness import K, listed, matrix, top
from scipy import sparse

LONG = 10  # seconds: a first run as long as this counts, since warming up changes it little

KNN = {"k": 30, "min_k": 1}
MF = {"factors": 100, "epochs": 20, "learning_rate": 0.005, "l2": 0.02}
IALS = {"factors": 64, "epochs": 10, "l2": 0.007, "alpha0": 0.3}
BPR = {"factors": 63, "epochs": 5, "learning_rate": 0.05, "l2": 0.005}
FM = {"factors": 10, "epochs": 20}
EASE_L2, ITEM_K = 500, 100

SPECS = {
    "user-knn": ("user-knn", KNN | {"similarity": "pearson", "centering": "mean", "min_item_count": 1}),
    "mf": ("mf", MF),
    "ials": ("ials", IALS | {"input": "presence"}),
    "ease": ("ease", {"l2": EASE_L2, "input": "presence"}),
    "item-knn": ("item-knn", {"k": ITEM_K, "similarity": "cosine", "shrinkage": 0, "input": "presence"}),
    "bpr": ("bpr", BPR | {"input": "presence"}),
    "bayes-fm": ("bayes-fm", FM | {"sets": "false", "days": "false", "side": "false", "link": "linear"}),
    "bayes-fm-sets": ("bayes-fm", FM | {"sets": "true", "days": "true", "side": "false", "link": "linear"}),
    "top-10": ("ials", IALS | {"epochs": 3, "input": "presence"}),
}


def konomi(job, rows):
    import polars as pl

    import konomi

    if job.startswith("load"):
        return lambda: konomi.load(rows.file), len

    def table(prefix):
        times = pl.Series(getattr(rows, f"{prefix}times")).cast(pl.Datetime("us"))
        users, items = getattr(rows, f"{prefix}users"), getattr(rows, f"{prefix}items")
        return pl.DataFrame({"user_id": users, "item_id": items, "timestamp": times})

    data = konomi.load(table("").with_columns(rating=rows.values))
    name, settings = SPECS[job]
    spec = f"{name}:{','.join(f'{key}={value}' for key, value in settings.items())}"

    def fit():
        return konomi.train(data, spec, threads=rows.threads)

    def estimates(model):
        return model.predict(table("test_"))["rating"].to_numpy()

    if job == "top-10":
        model = fit()
        return lambda: model.recommend(k=K), lambda lists: listed(lists, rows.judged)
    if job == "user-knn":
        return lambda: (model := fit(), model.recommend(k=K)), lambda done: estimates(done[0])
    if name in ("mf", "bayes-fm"):
        return fit, estimates
    return fit, lambda model: listed(model.recommend(users=rows.judged.tolist(), k=K), rows.judged)


def polars(job, rows):
    import polars as pl

    return lambda: pl.read_csv(rows.file.with_suffix(".csv")), len


def surprise(job, rows):
    import surprise

    raw = zip(rows.users.tolist(), rows.items.tolist(), rows.values.tolist(), rows.times, strict=True)
    data = surprise.Dataset(surprise.Reader(rating_scale=(1, 5))).construct_trainset(list(raw))

    def estimates(model):
        return [model.predict(*pair).est for pair in zip(rows.test_users, rows.test_items, strict=True)]

    if job == "mf":
        model = surprise.SVD(MF["factors"], MF["epochs"], lr_all=MF["learning_rate"], reg_all=MF["l2"], random_state=0)
        return lambda: model.fit(data), estimates

    def rank(model, user):
        user = data.to_inner_uid(user)
        unseen = set(data.all_items()) - {item for item, _ in data.ur[user]}
        return sorted(unseen, key=lambda item: -model.estimate(user, item)[0])[:K]

    model = surprise.KNNWithMeans(**KNN, sim_options={"name": "pearson"}, verbose=False)
    return sampled(lambda: model.fit(data), rank, rows, 8), estimates


def cornac(job, rows):
    import cornac

    users, items = ({at: at for at in range(size)} for size in rows.shape)
    triples = rows.users.astype(np.int64), rows.items.astype(np.int64), rows.values
    data = cornac.data.Dataset(len(users), len(items), users, items, triples)

    def fit():  # no seed: with one, Cornac uses a single thread
        settings = MF if job == "mf" else BPR
        model = (cornac.models.MF if job == "mf" else cornac.models.BPR)(
            k=settings["factors"],
            max_iter=settings["epochs"],
            learning_rate=settings["learning_rate"],
            lambda_reg=settings["l2"],
            num_threads=rows.threads,
        )
        return model.fit(data)

    if job == "mf":
        pairs = rows.test_users, rows.test_items
        return fit, lambda model: [model.rate(*pair) for pair in zip(*pairs, strict=True)]
    seen = data.matrix  # built on first use, so here and not on the clock
    return fit, lambda model: top(lambda u: model.u_factors[u] @ model.i_factors.T + model.i_biases, seen, rows.judged)


def irspack(job, rows):
    import irspack

    seen = matrix(rows.users, rows.items, rows.shape)
    ials = {"n_components": IALS["factors"], "train_epochs": IALS["epochs"], "reg": IALS["l2"]}
    model, settings = {
        "ials": (irspack.IALSRecommender, ials | {"alpha0": IALS["alpha0"]}),
        "ease": (irspack.DenseSLIMRecommender, {"reg": EASE_L2}),
        "item-knn": (irspack.CosineKNNRecommender, {"top_k": ITEM_K + 1, "normalize": True}),  # it counts the item
    }[job]
    return lambda: model(seen, **settings).learn(), lambda fitted: top(fitted.get_score, seen, rows.judged)


def classic_ials(rows):
    """The extra confidence and the one penalty that come nearest to IALS, whose penalty grows with a row's count."""
    alpha0 = IALS["alpha0"]
    typical = IALS["l2"] * (len(rows.users) / rows.shape + alpha0 * rows.shape[::-1])  # a user's and an item's
    return 1 / alpha0, np.sqrt(typical.prod()) * (1 + alpha0) / alpha0


def implicit(job, rows):
    from implicit.cpu import als, bpr
    from implicit.nearest_neighbours import CosineRecommender
    from threadpoolctl import threadpool_limits

    seen = matrix(rows.users, rows.items, rows.shape)
    weight, l2 = classic_ials(rows)
    if job == "item-knn":
        seen = seen.astype(np.float64)  # what its neighbour search works in

    def fit():
        shared = {"num_threads": rows.threads, "random_state": 0}
        if job == "item-knn":
            model = CosineRecommender(ITEM_K + 1, rows.threads)  # it counts the item itself
        elif job == "bpr":
            settings = BPR["factors"], BPR["learning_rate"], BPR["l2"]
            model = bpr.BayesianPersonalizedRanking(*settings, iterations=BPR["epochs"], **shared)
        else:
            epochs = SPECS[job][1]["epochs"]
            model = als.AlternatingLeastSquares(IALS["factors"], l2, 1 + weight, iterations=epochs, **shared)
        with threadpool_limits(1, "blas"):  # as its manual asks for training
            model.fit(seen, show_progress=False)
        return model

    if job == "top-10":
        model, everyone = fit(), np.arange(rows.shape[0])
        return lambda: model.recommend(everyone, seen, N=K)[0], lambda lists: lists[rows.judged]
    if job == "item-knn":
        return fit, lambda model: top(lambda u: (seen[u] @ model.similarity).toarray(), seen, rows.judged)
    return fit, lambda model: model.recommend(rows.judged, seen[rows.judged], N=K)[0]


def lenskit(job, rows):
    import pandas as pd
    from lenskit.als import ImplicitMFScorer
    from lenskit.data import ItemList, from_interactions_df
    from lenskit.knn import ItemKNNScorer, UserKNNScorer
    from lenskit.knn.ease import EASEScorer
    from lenskit.training import TrainingOptions
    from threadpoolctl import threadpool_limits

    table = pd.DataFrame({"user_id": rows.users, "item_id": rows.items, "rating": rows.values})
    data = from_interactions_df(table, users=np.arange(rows.shape[0]), items=np.arange(rows.shape[1]))
    data.interactions().matrix()  # built on first use, so here and not on the clock
    seen = matrix(rows.users, rows.items, rows.shape)
    weight, l2 = classic_ials(rows)
    ials = {"embedding_size": IALS["factors"], "epochs": IALS["epochs"], "regularization": l2, "weight": weight}
    scorer, settings = {
        "user-knn": (UserKNNScorer, {"max_nbrs": KNN["k"], "min_nbrs": KNN["min_k"]}),
        "ials": (ImplicitMFScorer, ials),
        "ease": (EASEScorer, {"regularization": EASE_L2}),
        "item-knn": (ItemKNNScorer, {"save_nbrs": ITEM_K, "feedback": "implicit"}),
    }[job]

    def fit():
        with threadpool_limits(1 if job == "ials" else None, "blas"):  # there its own threads each call BLAS
            (model := scorer(**settings)).train(data, TrainingOptions(rng=0))
        return model

    def scores(model, user, items):
        return model(int(user), ItemList(item_ids=items))

    def rank(model, user):
        return scores(model, user, np.flatnonzero(seen[user].toarray() == 0)).top_n(K)

    def estimates(model):
        found = np.empty(len(rows.test_users))
        for user in np.unique(rows.test_users):
            theirs = rows.test_users == user
            found[theirs] = scores(model, user, rows.test_items[theirs]).scores()
        return np.where(np.isnan(found), model.user_means[rows.test_users], found)

    def lists(model):
        if job == "ials":
            return top(lambda u: model.user_embeddings[u] @ model.item_embeddings.T, seen, rows.judged)
        weights = model.weights if job == "ease" else model.sim_matrix.to_scipy().toarray()
        return top(lambda u: seen[u] @ weights, seen, rows.judged)

    return (sampled(fit, rank, rows, 100), estimates) if job == "user-knn" else (fit, lists)


def myfm(job, rows):
    import myfm

    n_users, n_items = rows.shape
    days = np.unique(np.r_[rows.times, rows.test_times] // 86_400_000_000, return_inverse=True)[1]
    sets = job == "bayes-fm-sets"

    def side(seen):
        members = sparse.diags(seen.getnnz(axis=1).clip(min=1) ** -0.5) @ seen
        return sparse.hstack([sparse.eye(seen.shape[0]), members], format="csr")

    seen = matrix(rows.users, rows.items, rows.shape)
    blocks = side(seen), side(seen.T.tocsr())

    def design(users, items, day):
        def one_hot(column, width):
            return matrix(np.arange(len(column)), column, (len(column), width)).astype(np.float64)

        if sets:
            relations = [myfm.RelationBlock(*pair) for pair in zip((users, items), blocks, strict=True)]
            return {"X": one_hot(day, days.max() + 1), "X_rel": relations}
        return {"X": sparse.hstack([one_hot(users, n_users), one_hot(items, n_items)], format="csr")}

    train = design(rows.users, rows.items, days[: len(rows.users)])
    test = design(rows.test_users, rows.test_items, days[len(rows.users) :])
    groups = [days.max() + 1, n_users, n_items, n_items, n_users] if sets else [n_users, n_items]

    def fit():
        model = myfm.MyFMRegressor(rank=FM["factors"])
        model.fit(y=rows.values.astype(np.float64), n_iter=FM["epochs"], group_shapes=groups, **train)
        return model

    return fit, lambda model: model.predict(**test)


def sampled(fit, rank, rows, size):
    """`work` for a peer too slow to rank for everyone: the other users' time is added in proportion."""
    by_activity = np.argsort(np.bincount(rows.users))
    users = by_activity[((np.arange(size) + 0.5) / size * len(by_activity)).astype(int)].tolist()

    def work():
        model, started = fit(), time.perf_counter()
        for user in users:
            rank(model, user)
        rows.unspent = (time.perf_counter() - started) * (len(by_activity) / size - 1)
        return model

    return work


def measure(work, rows):
    """The last run's result, and the seconds of each run that counts."""
    times, spent = [], 0
    for run in range(rows.runs + 1):
        result = None  # free the last result before making the next
        started = time.perf_counter()
        result = work()
        took = time.perf_counter() - started
        if run or (took >= LONG and not rows.compiles):
            times.append(took + rows.unspent)
            spent += took
        if spent >= rows.budget or len(times) == rows.runs:
            break
    return result, times


if __name__ == "__main__":
    job, name, data, options, out = sys.argv[1:]
    rows = SimpleNamespace(**json.loads(options), unspent=0, compiles=name == "konomi")
    vars(rows).update({"file": Path(data)} if job.startswith("load") else np.load(data))
    work, answer = globals()[name.lower()](job, rows)
    started, (result, times), ended = time.time(), measure(work, rows), time.time()
    np.savez(out, span=[started, ended], answer=answer(result), times=times, scaled=rows.unspent != 0)
