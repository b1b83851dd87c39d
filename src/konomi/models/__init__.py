"""The models, and specs such as `ease:l2=300` that name them. To add a model, write its file and list it here."""

import re

from konomi.errors import KonomiError, unknown
from konomi.models.base import Model, Search, setting
from konomi.models.baselines import Popular, Random, TopRated, Trending
from konomi.models.bayes_fm import BayesFM
from konomi.models.bias import Bias
from konomi.models.blend import Blend
from konomi.models.bpr import BPR
from konomi.models.buy_again import BuyAgain
from konomi.models.content import Content
from konomi.models.ease import EASE
from konomi.models.fm import FM
from konomi.models.graph import Graph
from konomi.models.ials import IALS
from konomi.models.knn import ItemKNN, UserKNN
from konomi.models.mf import MF
from konomi.models.ncf import NCF
from konomi.models.next_item import NextItem
from konomi.models.nmf import NMF
from konomi.models.pca import PCA
from konomi.models.queries import Queries
from konomi.models.rp3beta import RP3Beta
from konomi.models.sasrec import SASRec
from konomi.models.scorers.base import Scorer
from konomi.models.session_knn import SessionKNN
from konomi.models.svd import SVD
from konomi.models.text import Text
from konomi.models.tifu_knn import TIFUKNN
from konomi.models.training import Context, Training

_MODELS: list[type[Model]] = [
    Random,
    Popular,
    Trending,
    TopRated,
    Bias,
    BuyAgain,
    TIFUKNN,
    UserKNN,
    ItemKNN,
    RP3Beta,
    Graph,
    EASE,
    NextItem,
    SessionKNN,
    Content,
    Text,
    MF,
    FM,
    BayesFM,
    IALS,
    BPR,
    NMF,
    PCA,
    SVD,
    NCF,
    SASRec,
    Blend,
]
REGISTRY = {model.name: model for model in _MODELS}

__all__ = ["REGISTRY", "Context", "Model", "Queries", "Scorer", "Search", "Training", "parse", "setting"]
__all__ += [model.__name__ for model in _MODELS]


def parse(spec: str) -> Model:
    """The model that `name` or `name:key=value,key=value` describes. A list is written `[a|b]`."""
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name.lower() not in REGISTRY:
        raise unknown("model", name, REGISTRY)
    settings: dict[str, object] = {}
    for pair in _parts(rest, ","):
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or key in settings:
            problem = f"gives {key} twice" if equals else f"has no value for {key!r}"
            raise KonomiError(f"The spec {spec!r} {problem}. Write it as name:key=value,key=value.")
        if text.startswith("[") and text.endswith("]"):
            settings[key] = [parse(each) if key == "members" else each for each in _parts(text[1:-1], "|")]
        else:
            settings[key] = None if text == "auto" else text
    return REGISTRY[name.lower()](**settings)


def _parts(text: str, separator: str) -> list[str]:
    """`text` split at the separators that are not within brackets."""
    return [part for part in re.split(rf"{re.escape(separator)}(?![^\[]*\])", text) if part.strip()]
