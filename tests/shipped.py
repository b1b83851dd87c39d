"""Small trained models, one for every registered model and every scorer, shared by the tests of lists and serving."""

import functools

import made_up
import pytest

import konomi
from konomi.models import REGISTRY, parse
from konomi.models.blend import TRAITS

# Settings that lead to another scorer than the model's defaults do, or to a smaller one.
_VARIANTS = {
    "bayes-fm": ["factors=2,epochs=10,samples=2"],
    "ncf": ["factors=4,hidden=4,epochs=1"],
    "user-knn": ["input=ratings", "input=presence"],
    "item-knn": ["input=ratings", "input=presence"],
    "blend": [
        "members=[bias|mf:factors=4],weights=[0.4|0.6]",
        f"members=[ease|ials:factors=4],weights=[{'|'.join(['0.5', '0.1'] * (4 + TRAITS))}]",
    ],
}
SPECS = {
    name if at == 0 else f"{name}-{at + 1}": f"{name}:{settings}".rstrip(":")
    for name, model in REGISTRY.items()
    for at, settings in enumerate(_VARIANTS.get(name, ["factors=4" * ("factors" in model.model_fields)]))
}
every_model = pytest.mark.parametrize("name", SPECS)


def brief(name):
    """The model of that name in `SPECS`, with few passes."""
    model = parse(SPECS[name])
    by_default = "epochs" in type(model).model_fields.keys() - model.model_fields_set
    return model.with_settings(epochs=3) if by_default else model


@functools.cache
def log(kind="ratings"):
    return konomi.generate(40, 30, 450, kind=kind)


@functools.cache
def trained(name):
    kinds = REGISTRY[SPECS[name].partition(":")[0]].kinds
    kind = "ratings" if "ratings" in kinds else "events"
    if "pip install" in (reason := parse(SPECS[name]).unsuited(made_up.training(log(kind))) or ""):
        pytest.skip(reason)
    return konomi.train(log(kind), SPECS[name], trials=0, repeats=kind == "events")
