"""Downloads, from a server on this machine only."""

import gzip
import hashlib
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from minnn.data import fashion, fashion_mnist
from minnn.data.idx import FILES

IMAGES = gzip.compress(bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255]))
LABELS = gzip.compress(bytes([0, 0, 8, 1, 0, 0, 0, 1, 9]))
CONTENT = dict(zip(FILES, [IMAGES, LABELS] * 2, strict=True))
FAULTS = ["refused", "cut", "page", "hangup"]


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        _, behaviour, name = self.path.split("/")
        if behaviour == "hangup":
            return
        body = b"<html>Sign in</html>" if behaviour == "page" else CONTENT[name]
        self.send_response(403 if behaviour == "refused" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:10] if behaviour == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirrors(monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Mirror)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def use(*behaviours):
        urls = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in behaviours]
        monkeypatch.setattr(fashion, "MIRRORS", urls)

    use("good")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        fashion, "SHA256", [hashlib.sha256(c).hexdigest() for c in CONTENT.values()]
    )
    yield use
    server.shutdown()
    server.server_close()


def test_it_downloads_once_with_a_progress_bar(tmp_path, mirrors, capsys):
    fashion_mnist(tmp_path / "new")
    assert "100%" in capsys.readouterr().err
    mirrors("refused")
    (x, y), _ = fashion_mnist(tmp_path / "new")
    assert (x.numpy().tolist(), y.item()) == ([[[[0, 1]]]], 9)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_mirror_gives_way_to_the_next(tmp_path, mirrors, fault):
    mirrors(fault, "good")
    fashion_mnist(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == CONTENT


def test_when_all_fail_nothing_is_cached_and_there_is_advice(tmp_path, mirrors):
    mirrors(*FAULTS)
    with pytest.raises(ConnectionError, match="(?s)403.*web page.*To work offline"):
        fashion_mnist(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_users_file_of_the_same_name_is_not_replaced(tmp_path):
    (tmp_path / FILES[2]).write_bytes(b"MNIST itself")
    with pytest.raises(FileExistsError, match="load_idx"):
        fashion_mnist(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"MNIST itself"]


def test_a_damaged_cache_is_mended(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    fashion_mnist()
    (tmp_path / "fashion-mnist" / FILES[1]).write_bytes(b"damaged")
    assert fashion_mnist()[0][1].item() == 9


def test_without_pooch_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[data\]"'):
        fashion_mnist(tmp_path)
