"""One model on several threads, in other processes, and on another device."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import houghforest as hf
from houghforest.cli import main
from houghforest.data import boxes
from houghforest.networks import session
from houghforest.networks.session import PROVIDERS

FORKS_WHILE_BUSY = """
import os, signal, sys, threading
import houghforest as hf

model, image = hf.load("model.safetensors", jobs=2), "images/scene3_000.png"
expected, stop = model.predict(image, masks=True).xyxy, threading.Event()

def keep_busy():
    while not stop.is_set():
        model.predict(image)

for busy in False, True, True:
    thread = threading.Thread(target=keep_busy if busy else None)
    thread.start()
    if not (child := os.fork()):
        signal.alarm(60)
        sys.exit(int((model.predict(image, masks=True).xyxy != expected).any()))
    stop.set(), thread.join(), stop.clear()
    assert os.waitpid(child, 0)[1] == 0
"""


def test_threads_that_share_a_model_get_their_own_results(model, scenes, assert_equal):
    images = [sample.read() for sample in scenes(8, seed=5)]
    shared = model.on_threads(2)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda image: shared.predict(image, masks=True), images))
    for image, found in zip(images, together, strict=True):
        assert_equal(found, model.predict(image, masks=True))


def test_threads_over_tiles_give_what_one_thread_does(model, scenes, assert_equal):
    wide = np.hstack([sample.read().pixels for sample in scenes(8, seed=5)])
    assert_equal(model.on_threads(3).predict(wide, masks=True), model.predict(wide, masks=True))


def test_a_pickled_model_predicts_the_same(model, scenes, assert_equal):
    image = scenes(1, seed=5)[0].read()
    assert_equal(model.predict(image), pickle.loads(pickle.dumps(model)).predict(image))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_predicts_and_exits_even_while_the_parent_is_predicting(folder):
    environment = os.environ | {"PYTHONPATH": str(Path(hf.__file__).parents[1])}
    del environment["ORT_DISABLE_TELEMETRY"]
    subprocess.run([sys.executable, "-c", FORKS_WHILE_BUSY], env=environment, check=True)


def test_cuda_without_the_gpu_build_stops_at_once(folder, monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert main(["predict", "model.safetensors", "images", "--device", "cuda", "-o", "out"]) == 1
    assert capsys.readouterr().err.count("onnxruntime-gpu") == 1 and not Path("out").exists()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_never_falls_back_to_the_cpu_in_silence(originals, monkeypatch):
    if PROVIDERS["cuda"] in onnxruntime.get_available_providers():
        pytest.skip("needs the CPU build")
    monkeypatch.setattr(onnxruntime, "get_available_providers", PROVIDERS.values)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    with pytest.raises(hf.InputError, match="could not start CUDA"):
        hf.load(originals / "model.safetensors", device="cuda").prepare()


def test_the_graph_for_the_gpu_finds_the_same_objects(originals, model, scenes, monkeypatch):
    monkeypatch.setitem(PROVIDERS, "cuda", "CPUExecutionProvider")
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    image = scenes(1, seed=5)[0].read()
    floats = hf.load(originals / "model.safetensors", device="cuda").predict(image)
    session._loaded.cache_clear()
    integers = model.predict(image)
    assert floats.counts == integers.counts and (floats.xyxy != integers.xyxy).any()
    assert boxes.iou(floats.xyxy, integers.xyxy).max(1).min() > 0.85
