import os
import signal
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import houghforest as hf
from houghforest.cli import main

distributed = pytest.importorskip("distributed")
cluster = pytest.importorskip("houghforest.batch.cluster")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A scheduler and two workers, each its own process, started as the docs say."""
    scratch = tmp_path_factory.mktemp("dask")
    shared = ["--scheduler-file", scratch / "scheduler.json", *LOOPBACK]
    worker = ["worker", *shared, "--nthreads", "1", "--no-nanny"]
    environment = os.environ | {"PYTHONPATH": str(Path(hf.__file__).parents[1])}
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command], cwd=scratch, env=environment)
        for command in (["scheduler", *shared, "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=str(shared[1]), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_the_command_writes_what_a_local_run_does(client, folder, capsys):
    Path("images/bad.png").write_bytes(b"no picture")
    line = "predict model.safetensors images clip.mp4 --every 3 -o"
    assert main([*line.split(), "far.json", "--scheduler", client.scheduler.address]) == 1
    assert "bad.png: cannot be read" in capsys.readouterr().err
    assert main([*line.split(), "near.json"]) == 1
    assert Path("far.json").read_bytes() == Path("near.json").read_bytes()
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for own in plugins.values() for name in own if "houghforest" in name]


def test_an_images_warning_reaches_the_user_in_every_run(client, folder, model):
    def warn_of_each_image():
        predict = hf.Detector.predict

        def doubting(self, raster, **settings):
            if "doubtful" in raster.name:
                warnings.warn(f"{raster.name}: is doubtful", hf.InputWarning, stacklevel=1)
            return predict(self, raster, **settings)

        hf.Detector.predict = doubting

    client.run(warn_of_each_image)
    Path("images/scene3_000.png").rename("doubtful.png")
    for _ in range(3):
        with pytest.warns(hf.InputWarning, match=r"doubtful\.png: is doubtful"):
            assert len(list(hf.predict_files(model, "doubtful.png", client=client))) == 1


def test_a_failed_setup_is_reported_and_leaves_no_model_behind(client, folder):
    model = hf.load("model.safetensors")
    model.prepare = lambda masks=False: hf.load("absent")
    with pytest.raises(hf.InputError, match=r"on a Dask worker: .*absent"):
        list(hf.predict_files(model, "images", client=client))
    held = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert not [name for name in held if "houghforest" in name]


def test_an_address_is_not_taken_for_a_client(model):
    with pytest.raises(hf.InputError, match="client is of type str"):
        hf.predict_files(model, "images", client="tcp://127.0.0.1:8786")


def test_a_worker_killed_in_mid_run_changes_nothing(client, folder, model, assert_equal):
    victim, process = client.run(os.getpid).popitem()
    far = []
    for finding in hf.predict_files(model, "images", masks=True, client=client):
        far.append(finding)
        if len(far) == 2:
            os.kill(process, signal.SIGKILL)
    assert victim not in client.nthreads()
    near = list(hf.predict_files(model, "images", masks=True))
    assert [each.image for each in far] == [each.image for each in near] and len(near) == 12
    for first, second in zip(far, near, strict=True):
        assert_equal(first.found, second.found)


def test_an_address_without_a_scheduler_is_named(folder, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert main(["predict", "model.safetensors", "images", "--scheduler", address]) == 1
    assert f"{address}: no Dask scheduler" in capsys.readouterr().err
