"""The MovieLens layouts, on made-up rows, and the real logs where they are at hand."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import requests

import konomi
from konomi import KonomiError
from konomi.io import movielens

TITLE = '"Thé": A Tale (1990)'
LAYOUTS = {
    "100k": {
        "u.data": "1\t2\t4\t900000000\n1\t3\t5\t900000001\n",
        "u.item": f"2|{TITLE}|01-Jan-1990||none|0|1|0|0|0|1{'|0' * 13}\n".encode("latin-1"),
        "u.user": "1|25|F|writer|01234\n",
    },
    "1m": {
        "ratings.dat": "1::2::4::900000000\n1::3::5::900000001\n",
        "movies.dat": f"2::{TITLE}::Action|Comedy\n".encode("latin-1"),
        "users.dat": "1::F::25::20::01234\n",
    },
    "10m": {
        "ratings.dat": "1::2::4::900000000\n1::3::5::900000001\n",
        "movies.dat": f"2::{TITLE}::Action|Comedy\n",
        "tags.dat": '8::3::"so: slow::900000002\n',
    },
    "latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,2,4.0,900000000\n1,3,5.0,900000001\n",
        "movies.csv": 'movieId,title,genres\n2,"""Thé"": A Tale (1990)",Action|Comedy\n',
        "tags.csv": 'userId,movieId,tag,timestamp\n8,3,"""so: slow",900000002\n',
    },
}


def laid_out(saved, layout, packed):
    folder = [saved(content, f"ml/{name}") for name, content in LAYOUTS[layout].items()][-1].parent
    return shutil.make_archive(folder, "zip", folder.parent, "ml") if packed else folder


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_titles_genres_users_and_tags(saved, rows, layout, packed):
    log = konomi.load(laid_out(saved, layout, packed))
    assert rows(log) == [("1", "2", 4, 900000000), ("1", "3", 5, 900000001)]
    assert log.item_names.to_list() == [TITLE, None]
    assert log.item_attributes.row(0, named=True) == {"genres": ["Action", "Comedy"], "year": 1990}
    if layout in ("100k", "1m"):
        assert log.user_attributes.to_dicts() == [{"age": 25, "gender": "F", "occupation": "writer", "zip": "0"}]
    else:
        assert log.tags.rows() == [(-1, 1, '"so: slow', 900000002 * 10**6)]


@pytest.fixture
def mirror(saved, tmp_path, monkeypatch):
    """A loopback server that stands in for GroupLens."""
    archive = tmp_path / "ml-100k.zip"
    shutil.move(laid_out(saved, "100k", packed=True), archive)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(movielens, "ADDRESS", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("KONOMI_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def test_a_set_is_downloaded_once_with_its_terms(mirror, monkeypatch, capsys):
    monkeypatch.setitem(movielens.MD5, "100k", hashlib.md5(mirror.read_bytes()).hexdigest())
    assert len(konomi.load("movielens:100k")) == 2
    assert "commercial use" in capsys.readouterr().err
    mirror.unlink()
    assert len(konomi.load("movielens:100K")) == 2


def test_a_lapsed_certificate_is_named(mirror, monkeypatch):
    def lapsed(*_, **__):
        raise requests.exceptions.SSLError("certificate verify failed: certificate has expired")

    monkeypatch.setattr(requests, "get", lapsed)
    with pytest.raises(KonomiError, match=r"certificate has expired.*path of the zip"):
        konomi.load("movielens:32m")


@pytest.mark.parametrize(("size", "message"), [("100k", "checksum"), ("1m", "Cannot download"), ("2m", "Unknown")])
def test_a_failed_download_leaves_nothing_behind(mirror, size, message):
    with pytest.raises(KonomiError, match=message):
        konomi.load(f"movielens:{size}")
    assert not list(mirror.parent.glob("cache/*"))


@pytest.mark.parametrize(
    ("pattern", "options", "kind", "n_rows"),
    [
        ("ml-100k", {}, "ratings", 100_000),
        ("ml-1m", {}, "ratings", 1_000_209),
        ("ml-1m-first-half", {}, "ratings", 487_650),
        ("ml-1m-ncf/*.rating*", {}, "ratings", 1_000_209),
        ("ml-latest-small", {}, "ratings", 100_836),
        ("movietweetings-10k", {}, "ratings", 10_000),
        ("online-retail", {}, "events", 541_909),
        ("steam/game_play.dat", {}, "events", 70_489),
        ("retailrocket/*.dat", {"event_weights": "view=1,cart=3,purchase=5"}, "events", 92_487),
        ("book-crossing", {"encoding": "cp1252", "unrated": 0}, "ratings", 39_268),
        ("jester", {"wide": "users", "unrated": 99}, "ratings", 1_810_455),
        ("pokemon/data.csv", {"wide": "items", "encoding": "cp932"}, "ratings", 151 * 25),
    ],
)
def test_real_logs_load_with_every_row_accounted_for(real_data, pattern, options, kind, n_rows):
    paths = sorted(real_data.glob(pattern))
    log = konomi.load(paths, time_column="none" if "ncf" in pattern else None, **options)
    assert (log.kind, len(log) + sum(out.rows for out in log.left_out)) == (kind, n_rows)
