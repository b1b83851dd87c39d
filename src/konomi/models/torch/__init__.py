"""Training with PyTorch. These modules load only when their model is fitted; serving needs none of them."""

from importlib.util import find_spec

from konomi.errors import to_install


def missing_pytorch() -> str | None:
    """Why a model that PyTorch trains cannot be trained here, if it cannot."""
    return None if find_spec("torch") else f"needs PyTorch; {to_install('neural')}"
