import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, fields, replace
from typing import Annotated

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from make_model_files import ROOT, answers
from shipped import every_model, log, trained

import konomi
from konomi.models import Model, Scorer
from konomi.models.scorers.base import Shape
from konomi.recommender import modelfile, tensors
from konomi.recommender.packing import scorer_classes

RELEASED = sorted(ROOT.glob("version-*/*.konomi"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.konomi"


def refused(path, words):
    with pytest.raises(konomi.KonomiError, match=words):
        konomi.load_model(path)


def within(scorer):
    yield type(scorer)
    for value in (getattr(scorer, each.name) for each in fields(scorer)):
        for part in value if isinstance(value, tuple) else [value]:
            yield from within(part) if isinstance(part, Scorer) else ()


@every_model
def test_a_loaded_model_answers_as_the_trained_one(name, path):
    trained(name).save(path)
    model, loaded = trained(name), konomi.load_model(path)
    assert loaded.info == json.loads(json.dumps(model.info))
    assert loaded.recommend().equals(model.recommend())
    assert loaded.recommend(history=[3, 9], explain=True).equals(model.recommend(history=[3, 9], explain=True))
    assert loaded.similar(3).equals(model.similar(3))
    if model.info["estimates_ratings"]:
        pairs = pl.DataFrame({"user_id": [1, 2, 999], "item_id": [4, 999, 4]})
        assert loaded.predict(pairs).equals(model.predict(pairs))


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_released_files_give_the_lists_they_always_gave(file):
    found = answers(konomi.load_model(file))
    for question, rows in json.loads(file.with_suffix(".json").read_text()).items():
        scores = [row[1] for row in rows]
        assert [row[1] for row in found[question]] == pytest.approx(scores, rel=1e-4, abs=1e-5)
        for got, (item, score, *rest) in zip(found[question], rows, strict=True):
            near_tie = sum(0 < abs(score - other) < 1e-5 for other in scores)  # another BLAS may swap these
            assert near_tie or [got[0], *got[2:]] == [item, *rest]


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_released_file_that_is_saved_again_gives_the_same_lists(file, path):
    konomi.load_model(file).save(path)
    assert tensors.read(path)[0] == tensors.VERSION
    assert answers(konomi.load_model(path)) == answers(konomi.load_model(file))


def test_every_scorer_has_a_released_file():
    held = {base for file in RELEASED for kind in within(konomi.load_model(file).ranker.scorer) for base in kind.mro()}
    missing = [name for name, kind in scorer_classes().items() if "." not in name and kind not in held]
    assert not missing, "run tests/make_model_files.py"


def test_loading_and_listing_import_no_training_library():
    script = "import sys, konomi\nfor f in sys.argv[1:]: konomi.load_model(f).recommend(history=[3])\n"
    script += "print(*{'torch', 'sklearn', 'optuna'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script, *RELEASED], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == ""


def test_it_is_an_ordinary_safetensors_file(path):
    trained("ials").save(path)
    assert np.array_equal(safetensors.numpy.load_file(path)["scorer.items"], trained("ials").ranker.scorer.items)


@pytest.mark.parametrize("mapped", [False, True])
def test_arrays_come_back_as_kernels_need_them(path, mapped):
    trained("user-knn").save(path)
    for array in tensors.read(path, mapped)[1].values():
        assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned


def test_an_array_in_column_order_is_not_scrambled(path):
    model = trained("ials")
    scorer = replace(model.ranker.scorer, items=np.asfortranarray(model.ranker.scorer.items))
    replace(model, ranker=replace(model.ranker, scorer=scorer)).save(path)
    assert np.array_equal(konomi.load_model(path).ranker.scorer.items, scorer.items)


def test_text_ids_and_attributes_come_back_as_written(path):
    items = ["0108775015", "007", "7", "a/b", "好み"]
    rows = pl.DataFrame({"user": ["u", "u", "v", "v", "196"], "item": items})
    described = pl.DataFrame({"item": items, "name": ["<script>", None, "=cmd()", "[red]x", "\x1b[2J"], "size": 1.5})
    model = konomi.train(konomi.load(rows, items=described), "popular", trials=0)
    model.save(path)
    loaded = konomi.load_model(path)
    assert sorted(loaded.catalog.ids) == sorted(items)
    assert loaded.recommend(196, where={"size": 1.5}).equals(model.recommend("196"))


def test_a_loaded_model_outlives_its_file_being_written_over(path, tmp_path):
    trained("ease").save(path)
    trained("popular").save(tmp_path / "other.konomi")
    loaded = konomi.load_model(path)
    shutil.copyfile(tmp_path / "other.konomi", path)
    assert loaded.recommend().equals(trained("ease").recommend())


@pytest.mark.skipif(os.name == "nt", reason="no permission bits")
def test_a_new_file_is_private_and_a_replaced_one_keeps_its_mode(path):
    trained("popular").save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    trained("ease").save(path)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.name == "nt", reason="no limit on file size")
@pytest.mark.parametrize("handling", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_save_that_stops_halfway_leaves_the_old_file(path, handling):
    trained("ease").save(path)
    before = path.read_bytes()
    script = f"""if True:
        import resource, signal, sys, konomi
        model = konomi.load_model(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.{handling})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        model.save(sys.argv[1])"""
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    if handling == "SIG_IGN":
        assert "KonomiError: Cannot write" in done.stderr and list(path.parent.iterdir()) == [path]
    else:
        assert done.returncode < 0 and not any(file.stat().st_mode & 0o077 for file in path.parent.iterdir())
    assert path.read_bytes() == before


def test_any_cut_or_flipped_bit_is_refused(path):
    trained("ease").save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    for length in [0, 5, 9, header - 20, header, len(whole) - 1]:
        path.write_bytes(whole[:length])
        refused(path, "damaged|not a konomi model")
    for at in [*range(0, header, 7), *rng.integers(header, len(whole), 50)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        refused(path, "damaged|not a konomi model|Upgrade")


def test_other_files_are_refused_with_the_cause(path, monkeypatch):
    refused(path, "Cannot read the model file")
    refused(path.parent, "Cannot read the model file")
    path.write_text("user,item\n1,2\n")
    refused(path, "not a konomi model file")
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    refused(path, "not a konomi model file")
    with monkeypatch.context() as later:
        later.setattr(tensors, "VERSION", 99)
        trained("popular").save(path, force=True)
    refused(path, "version 99 .* Upgrade")


def put(at, value):
    def edit(array):
        array.reshape(-1)[at] = value
        return array

    return edit


@pytest.mark.parametrize(
    ("name", "tensor", "edit", "words"),
    [
        ("ials", "histories.indices", put(0, -1), "points outside"),
        ("ials", "histories.indices", put(-1, 30), "points outside"),
        ("ials", "histories.indices", lambda array: array[::-1], "out of order"),
        ("ials", "histories.indptr", put(3, 10**6), "points outside"),
        ("ials", "histories.data", put(0, np.nan), "not finite"),
        ("ials", "times", lambda array: array[1:], "do not match their times"),
        ("ials", "events.items", put(0, 30), "events do not match"),
        ("ials", "events.indptr", put(3, 10**6), "events do not match"),
        ("ials", "events.values", lambda array: array[1:], "wrong shape"),
        ("ials", "popularity", put(0, np.nan), "not finite"),
        ("ials", "counts", put(0, -1), "counts do not match"),
        ("ials", "users", lambda array: array[:-9], "cannot be read"),
        ("ials", "users", lambda _: modelfile._parquet(pl.DataFrame({"id": [1] * 40})), "repeated"),
        ("ials", "scorer.items", lambda array: array[1:], "wrong shape"),
        ("ials", "scorer.items", lambda array: array[:, 1:], "wrong shape"),
        ("ials", "scorer.items", lambda array: array[:, 0], "wrong shape"),
        ("ials", "scorer.items", lambda array: array.astype(np.float64), "float64, not float32"),
        ("ials", "scorer.users", put(5, np.inf), "not finite"),
        ("ease", "scorer.covered", put(-1, 30), "outside the items"),
        ("rp3beta", "scorer.weights.indices", put(0, 30), "points outside"),
        ("user-knn", "scorer.opinions.indptr", put(slice(1, -1), 0), "longer than it is wide"),
        ("blend", "scorer.weights", lambda array: array[1:], "do not match the members"),
        ("blend", "scorer.members.1.users", lambda array: array[1:], "wrong shape"),
    ],
)
def test_unsound_arrays_are_refused_though_the_checksum_is_right(path, name, tensor, edit, words):
    trained(name).save(path)
    _, arrays = tensors.read(path)
    tensors.write(path, arrays | {tensor: edit(arrays[tensor])})
    refused(path, f"damaged: .*{words}")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("n_items", 31, "damaged"),
        ("n_items", "30", "damaged"),
        ("input", "guesses", "damaged"),
        ("liked", float("nan"), "damaged"),
        ("facts", [], "damaged"),
        ("a_later_field", 1, "Upgrade"),
        ("class", "os.system", "Upgrade"),
    ],
)
def test_unsound_plain_values_are_refused(path, key, value, words):
    trained("ease").save(path)
    _, arrays = tensors.read(path)
    manifest = json.loads(arrays["manifest"].tobytes())
    (manifest["scorer"] if key == "class" else manifest["scorer"]["fields"])[key] = value
    tensors.write(path, arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    refused(path, words)


@dataclass(frozen=True, eq=False)
class Levels(Scorer):
    levels: Annotated[np.ndarray, Shape("items", gaps=True)]

    def score(self, block):
        return self.levels


@dataclass(frozen=True, eq=False)
class Unshaped(Levels):
    levels: np.ndarray


@pytest.mark.parametrize("scorer", [Levels, Unshaped])
def test_a_users_own_scorer_is_saved_if_its_arrays_have_shapes(path, scorer):
    class Own(Model):
        def fit(self, train, context):
            return scorer(np.where(train.counts > 10, -train.counts, np.nan).astype(np.float32))

    model = konomi.train(log(), Own(), trials=0)
    if scorer is Levels:
        model.save(path)
        assert konomi.load_model(path).recommend().equals(model.recommend())
    else:
        with pytest.raises(konomi.KonomiError, match="levels is not annotated with a Shape"):
            model.save(path)
        assert not path.exists()


def test_a_program_that_only_opens_files_knows_every_scorer_that_training_can_write():
    tags = "from konomi.recommender.packing import scorer_classes; print(sorted(scorer_classes()))"
    opens, trains = (
        subprocess.run([sys.executable, "-c", f"import konomi; konomi.{name}; {tags}"], capture_output=True, check=True)
        for name in ("load_model", "train")
    )
    assert b"Reranker" in trains.stdout and opens.stdout == trains.stdout
