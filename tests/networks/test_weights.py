"""Downloads, from a hub on this machine that holds one tiny release."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from houghforest.errors import InputError
from houghforest.networks.weights import BASE, FILE, SMALL, Release

CONTENT = save({"ones": np.ones(250_000, np.float32)})
TINY = Release("maker/tiny", "a" * 40, hashlib.sha256(CONTENT).hexdigest(), width=1, megabytes=1)


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """The files that the hub has sent."""
    sent = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", TINY.revision)
            self.send_header("ETag", TINY.sha256)
            self.send_header("Content-Length", len(CONTENT))
            self.end_headers()

        def do_GET(self):
            if not self.path.endswith(FILE):
                return self.send_error(404)
            sent.append(self.path)
            self.do_HEAD()
            return self.wfile.write(CONTENT)

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home" / "hub"))
        yield sent
        hub.shutdown()


@pytest.mark.parametrize("damaged", [b"", CONTENT[:-1] + b"\0"], ids=["empty", "one byte"])
def test_a_damaged_download_is_fetched_again(damaged, downloads, tmp_path):
    assert TINY.read()["ones"].all() and TINY.read()["ones"].all() and len(downloads) == 1
    next(tmp_path.rglob(FILE)).write_bytes(damaged)
    assert TINY.read()["ones"].all() and TINY.read()["ones"].all() and len(downloads) == 2


def test_without_a_home_the_download_lasts_for_the_process(downloads, tmp_path, capsys):
    (tmp_path / "home").touch()
    assert TINY.read()["ones"].all() and TINY.read()["ones"].all() and len(downloads) == 1
    assert "HF_HOME" in capsys.readouterr().err


@pytest.mark.parametrize("name", [FILE, "tiny.safetensors", f"tiny/{FILE}"])
def test_a_folder_may_hold_several_networks(name, tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / FILE).write_bytes(b"another network")
    (tmp_path / name).write_bytes(CONTENT)
    assert TINY.read(tmp_path)["ones"].all()
    assert TINY.seems_in(tmp_path) and not SMALL.seems_in(tmp_path)


def test_other_weights_are_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="cannot read the weights of facebook/dinov2"):
        SMALL.read(tmp_path)
    (tmp_path / FILE).write_bytes(b"other")
    with pytest.raises(InputError, match="SHA-256"):
        SMALL.read(tmp_path)
    assert (tmp_path / FILE).read_bytes() == b"other"


@pytest.mark.parametrize(
    ("release", "way_out"), [(SMALL, "--features classic"), (BASE, "--backbone small")]
)
def test_no_network_gives_one_message_with_the_ways_out(release, way_out, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=f"--weights.*{way_out}"):
        release.read()
