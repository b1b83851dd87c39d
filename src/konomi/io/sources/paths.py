"""Files and folders, on disk or in a zip archive."""

import os
import re
import zipfile
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from konomi.errors import KonomiError
from konomi.io import limits
from konomi.io.addresses import without_password
from konomi.io.sources.base import readable

Node = Path | zipfile.Path  # a file or a folder, on disk or in an archive

_NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e)\b|.*\.(md|html?|pdf|sh|pl|py|crc)$", re.IGNORECASE)


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike | zipfile.Path)


def locate(source: Any) -> Node:
    """The file or folder at a path. A zip counts as a folder, and a folder that only wraps another as that one."""
    node = source if isinstance(source, zipfile.Path) else Path(os.path.expanduser(source))
    with readable(shown := without_password(source)):
        if source == "" or not node.exists():
            beside = os.listdir(node.parent) if isinstance(node, Path) and node.parent.is_dir() else []
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(node.name, beside, n=1))
            raise KonomiError(f"There is no file or folder {shown}.{hint}")
        if isinstance(node, Path) and node.is_file() and starts_with(node, b"PK\x03\x04"):
            archive = zipfile.ZipFile(node)
            node = node if is_workbook(archive) else zipfile.Path(archive)
        while node.is_dir() and not is_delta(node) and len(inside := contents(node)) == 1:
            if not inside[0].is_dir() or "=" in inside[0].name:
                break
            node = inside[0]
    return node


def is_delta(folder: Node) -> bool:
    return (folder / "_delta_log").exists()


def contents(folder: Node) -> list[Node]:
    """What a folder holds, without hidden files and documentation."""
    inside = (
        node for node in folder.iterdir() if not _NOT_DATA.match(node.name) or ("=" in node.name and node.is_dir())
    )
    return sorted(inside, key=lambda node: node.name)


def starts_with(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return any(name.startswith("xl/workbook.") or name == "content.xml" for name in archive.namelist())


def read_bytes(node: Node) -> bytes:
    if isinstance(node, zipfile.Path):
        entry = node.root.getinfo(node.at)  # zipfile stops at the size that an entry declares
        limits.check_bytes(node.name, entry.file_size, entry.compress_size)
        return node.read_bytes()
    limits.check_bytes(node.name, node.stat().st_size)
    with node.open("rb") as file:
        return file.read() if node.is_file() else limits.read(node.name, file)
