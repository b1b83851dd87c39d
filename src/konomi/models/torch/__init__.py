"""Training with PyTorch. These modules load only when their model is fitted; serving needs none of them."""

from importlib.util import find_spec

from konomi.errors import to_install

# The models estimate their work and memory from these, without loading PyTorch.
# ncf:
BATCHES = 10  # per epoch. Each reads all the other rows as its input, so more of them would cost more than they gain.
# sasrec:
HALF_BATCH = 768  # steps. A batch is two halves whatever the thread count, so that two cores can share it.
HELD_OUT = 2000  # users whose last step decides when to stop, at most


def missing_pytorch() -> str | None:
    """Why a model that PyTorch trains cannot be trained here, if it cannot."""
    return None if find_spec("torch") else f"needs the neural extra; {to_install('neural')}"
