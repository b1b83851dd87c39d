"""Pretrained sentence encoders, from Hugging Face or a folder. Only this module needs the extra `text`."""

import functools
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from konomi.errors import KonomiError
from konomi.models.descriptions import folded
from konomi.progress import note
from konomi.text import count

DEFAULT = "multilingual"
_DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # Apache 2.0
_WORTH_SAYING = 500  # texts; fewer take a second or two

_lock = threading.Lock()  # a tokenizer serves one thread at a time


def installed() -> bool:
    return find_spec("sentence_transformers") is not None


def encode(name: str, texts: list[str], threads: int) -> np.ndarray:
    """texts x dimensions, with zeros for an empty text. A `KonomiError` says why the encoder cannot be loaded."""
    with _lock:
        encoder = _load(_DEFAULT_MODEL if name == DEFAULT else name)
        if isinstance(encoder, str):
            raise KonomiError(encoder)
        return encoder.vectors([folded(text) for text in texts], threads)


def encode_if_possible(name: str, texts: list[str], threads: int) -> np.ndarray | None:
    """`encode`, or else None and a note."""
    try:
        return encode(name, texts, threads)
    except KonomiError as error:
        _note_once(f"Items are compared without an encoder: konomi {error}.")
        return None


class _Encoder:
    """Remembers its vectors, since validation, every trial and the last fit all read the same texts."""

    def __init__(self, name: str, model: Any) -> None:
        self.name, self.model = name, model
        self.known = {"": np.zeros(model.get_embedding_dimension(), np.float32)}

    def vectors(self, texts: list[str], threads: int) -> np.ndarray:
        import torch

        if fresh := sorted(set(texts) - self.known.keys()):
            if len(fresh) >= _WORTH_SAYING:
                note(f"Reading {count(len(fresh), 'item text')} with the sentence encoder {self.name}.")
            before = torch.get_num_threads()
            torch.set_num_threads(threads)
            try:
                found = self.model.encode(fresh, batch_size=64, normalize_embeddings=True, show_progress_bar=False)
            finally:
                torch.set_num_threads(before)
            self.known.update(zip(fresh, found, strict=True))
        return np.array([self.known[text] for text in texts], np.float32)


@functools.cache
def _load(name: str) -> _Encoder | str:
    """The encoder, or why there is none. That is kept too: a hub that is out of reach is slow to fail."""
    if not installed():
        return f"cannot load the encoder {name} without the extra text"
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    # The name may come from a model file, so neither code nor pickled weights are taken from there.
    opened = functools.partial(
        SentenceTransformer, name, trust_remote_code=False, model_kwargs={"use_safetensors": True}
    )
    try:
        try:
            return _Encoder(name, opened(local_files_only=True))
        except OSError:
            if Path(name).exists() or Path(name).is_absolute():
                raise
            note(f"Downloading the sentence encoder {name} from Hugging Face. Later runs use the copy.")
            return _Encoder(name, opened())
    except Exception as error:  # the hub's client and each kind of model have errors of their own
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        return f"cannot load the encoder {name} ({cause})"


@functools.cache
def _note_once(message: str) -> None:
    note(message)
