"""Named arrays in a safetensors file, with a version and a checksum."""

import json
import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from konomi import machine, text
from konomi.errors import KonomiError
from konomi.files import replacing

Tensors = dict[str, np.ndarray]
VERSION = 2
_DTYPES = {"BOOL": "?", "F16": "<f2", "F32": "<f4", "F64": "<f8"}
_DTYPES |= {f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
_LONGEST_HEADER = 10_000_000


def write(path: str | os.PathLike[str], tensors: Tensors, force: bool = False) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors scrambles an array that is not contiguous.
    tensors = {name: np.require(array, requirements="C") for name, array in tensors.items()}
    with replacing(path, "a model file", force=force) as scratch:
        try:
            save_file(tensors, scratch, {"format": "konomi", "version": str(VERSION), "crc32": _checksum(tensors)})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read(path: str | os.PathLike[str], mapped: bool = False) -> tuple[int, Tensors]:
    """The file's version, and its arrays, which are writable and aligned as kernels need.

    They are a copy, unless `mapped`: processes then share their memory, and die if the file is ever written to.
    """
    with refusing(path), open(os.path.expanduser(path), "rb") as file:
        if not _looks_right(start := file.read(9)):
            raise _not_a_model(path)
        length, size = int.from_bytes(start[:8], "little"), os.fstat(file.fileno()).st_size
        header = json.loads(start[8:] + file.read(length - 1))
        about = header.pop("__metadata__", None) or {}
        if about.get("format") != "konomi":
            raise _not_a_model(path)
        if int(about["version"]) > VERSION:
            raise KonomiError(
                f"{path} is a version {about['version']} model file, and this konomi reads up to {VERSION}. "
                "Upgrade konomi."
            )
        wanted = max(entry["data_offsets"][1] for entry in header.values())
        if size != 8 + length + wanted:
            raise ValueError(f"it has {size:,} bytes and should have {8 + length + wanted:,}")
        if mapped:
            data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)[8 + length :]
        elif wanted > 1e9 and wanted > (free := machine.free_memory()):
            raise KonomiError(f"{path} needs {text.size(wanted)} of memory and {text.size(free)} is free.")
        else:
            data = np.empty(wanted, np.uint8)
            file.readinto(data.data)
        tensors = {
            name: data[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in header.items()
        }
        if _checksum(tensors) != about["crc32"] or int(about["version"]) < 1:
            raise ValueError("its checksum does not match")
        return int(about["version"]), {name: np.require(array, requirements="A") for name, array in tensors.items()}


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether this is meant to be a model file, sound or not."""
    named = os.fspath(path).endswith(".konomi")
    if named or not os.path.isfile(path := os.path.expanduser(path)) or not os.access(path, os.R_OK):
        return named
    with open(path, "rb") as file:
        return _looks_right(file.read(9))


@contextmanager
def refusing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever goes wrong in making sense of a file into one message."""
    try:
        yield
    except OSError as error:
        raise KonomiError(f"Cannot read the model file {path}: {error.strerror or error}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = error if type(error) is ValueError else "its contents are not as a model file's should be"
        raise KonomiError(f"{path} is damaged: {cause}. Copy it again, or train again.") from error


def _looks_right(start: bytes) -> bool:
    return start[8:] == b"{" and 1 < int.from_bytes(start[:8], "little") <= _LONGEST_HEADER


def _not_a_model(path: str | os.PathLike[str]) -> KonomiError:
    return KonomiError(f"{path} is not a konomi model file. Make one with: konomi train DATA --out FILE")


def _checksum(tensors: Tensors) -> str:
    crc = 0
    for name, array in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {array.dtype.name} {'x'.join(map(str, array.shape))}\n".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"
