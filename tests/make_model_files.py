"""Write the model files that every later konomi must open: one per scorer, from generated data, with its answers.

Run it after adding a scorer. It adds what is missing to the folder of the current format, and never touches that of an
earlier one. `--afresh` remakes the current folder, which is only right until a release has shipped that format.
"""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import konomi
from konomi.recommender.tensors import VERSION
from konomi.tuning import blending, second_stage

ROOT = Path(__file__).parent / "recommender"
FOLDER = ROOT / f"version-{VERSION}"


def answers(model):
    tables = {
        "known": model.recommend([1, 2, 3], k=5),
        "unknown": model.recommend([0], k=5),
        "new": model.recommend(history=[3, 7, 11, 20], k=5),
        "filtered": model.recommend([4], k=5, where={"genres": ["Action", "Animation"]}),
    }
    return {name: table.select("item_id", "score", "source", "name").rows() for name, table in tables.items()}


def with_trees():
    """No spec holds trees, and no log this small earns them, so the blend is made to keep whatever it grows."""
    members = "blend:members=[item-knn:k=5|next-item:k=5|ials:factors=4,epochs=3]"
    with patch.object(second_stage, "FEWEST_QUERIES", 0), patch.object(blending, "_lead", lambda *_: 9):
        model = konomi.train(konomi.generate(300, 30, 2400, kind="events"), members, split="leave-one-out")
    assert model.info["trees"]
    return model


def main():
    from shipped import SPECS, trained

    if "--afresh" in sys.argv:
        shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(exist_ok=True)
    for model in [*map(trained, SPECS), with_trees()]:
        path = FOLDER / f"{type(model.ranker.scorer).__name__}.konomi"
        if not path.exists():
            model.save(path)
            path.chmod(0o644)  # nobody's history is in it
            path.with_suffix(".json").write_text(json.dumps(answers(konomi.load_model(path))) + "\n")
            print(f"{path.name}: {model.info['model']}, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
