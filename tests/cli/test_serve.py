import io
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import pytest
from pycocotools import mask as coco_mask

import houghforest as hf
from houghforest.app import service
from houghforest.app.server import LOOPBACK, listen, server_of

IMAGE = "new/scene2_000.png"


@pytest.fixture
def serving(project):
    """`serving(token)` runs the service in this process, and gives its port."""

    def start(token=None):
        listener = stack.enter_context(listen(LOOPBACK, 0))
        server = server_of(service.service(hf.load("cells.safetensors", jobs=1), token))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return listener.getsockname()[1]

    with ExitStack() as stack:
        yield start


def ask(port, path, body=None, headers=()):
    connection = HTTPConnection(LOOPBACK, port)
    connection.request("GET" if body is None else "POST", path, body, dict(headers))
    with connection.getresponse() as response:
        content = response.read()
        return response.status, content if path == "/" else json.loads(content)


def test_serve_answers_as_predict_prints(serving, run):
    status, out, _ = run("predict cells.safetensors new --json --masks --confidence 0.4")
    first, *others = map(json.loads, out.splitlines())
    path = "/predict?masks=true&confidence=0.4&name=scene2_000.png"
    assert ask(serving(), path, Path(IMAGE).read_bytes()) == (200, first)
    assert status == 0 and len(others) == 3 and first["thresholds"] == {"disc": 0.4, "square": 0.4}
    found = hf.load("cells.safetensors").predict(IMAGE, masks=True, confidence=0.4)
    assert first["counts"] == found.counts and len(found) > 1
    assert coco_mask.area(first["objects"][0]["mask"]) == found.crops[0].area


def test_a_bad_request_is_told_its_cause(serving, monkeypatch):
    port, image = serving(), Path(IMAGE).read_bytes()
    status, body = ask(port, "/predict?name=cut.png", image[:500])
    assert status == 422 and body["detail"].startswith("cut.png: cannot be read")
    assert ask(port, "/predict", b"")[0] == 422
    for name in "confidence", "scale":
        status, body = ask(port, f"/predict?{name}=-2", image)
        assert status == 422 and name in body["detail"]
    assert ask(port, "/predict", b"x", {"Content-Type": "multipart/form-data"})[0] == 415
    monkeypatch.setattr(service, "MOST_BYTES", 1000)
    assert ask(port, "/predict", image[:2000])[0] == 413
    assert ask(port, "/predict", iter([image[:2000]]))[0] == 413


def test_a_full_queue_is_refused_at_once(serving, monkeypatch):
    begun, go_on, searched = threading.Event(), threading.Event(), service._searched
    monkeypatch.setattr(service, "MOST_WAITING", 0)
    monkeypatch.setattr(
        service, "_searched", lambda *given: begun.set() or (go_on.wait(60) and searched(*given))
    )
    port, image = serving(), Path(IMAGE).read_bytes()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(ask, port, "/predict", image)
        begun.wait(60)
        statuses = ask(port, "/predict", b"x")[0], ask(port, "/health")[0]
        go_on.set()
    assert statuses == (503, 200) and first.result()[0] == 200


def test_who_may_ask(serving):
    local, guarded = serving(), serving("secret")
    assert ask(local, "/model")[1]["images"] == 8 and b"POST /predict" in ask(local, "/")[1]
    assert ask(local, "/model", None, {"Host": "example.org"})[0] == 403
    assert ask(guarded, "/model")[0] == ask(guarded, "/predict", b"x")[0] == 401
    assert ask(guarded, "/model", None, {"Authorization": "Bearer secret"})[0] == 200


def test_sigterm_finishes_the_request_in_hand(project):
    command = [sys.executable, "-m", "houghforest", "serve", "cells.safetensors", "--port", "0"]
    image = Path(IMAGE).read_bytes()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        port = int(process.stdout.readline().rpartition(":")[2].strip("/\n"))

        def halves():
            yield image[:500]
            ask(port, "/health")
            process.send_signal(signal.SIGTERM)
            yield image[500:]

        status, body = ask(port, "/predict", halves())
    assert status == 200 and body["objects"] and process.returncode == 0


@pytest.mark.parametrize(
    "option, start",
    [("--json", '{"image": "stdin"'), ("-o -", '{"info"'), ("--counts -", "image,")],
)
def test_a_dash_is_the_standard_input_or_output(project, run, monkeypatch, option, start):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(IMAGE).read_bytes())))
    status, out, _ = run(f"predict cells.safetensors - {option}")
    assert status == 0 and out.lstrip("\ufeff").startswith(start) and "disc" in out
    assert not Path("-").exists()
