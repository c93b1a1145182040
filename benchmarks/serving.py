"""How soon the two servers answer: `python -m benchmarks.serving COMMAND`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from shutil import copy
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import cyclopts
import numpy as np
import psutil

import houghforest as hf
from benchmarks import common
from benchmarks.labelling import drawn
from houghforest.data import boxes

app = cyclopts.App()
_open = build_opener(ProxyHandler({})).open


class Server:
    """A command in a process of its own."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process, self.address = psutil.Process(process.pid), process.stdout.readline().strip()

    def ask(self, path: str, body: object = None) -> bytes:
        content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = Request(self.address + path, content, {"Content-Type": "application/json"})
        with _open(request) as response:
            return response.read()

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def timed(self, work: Callable[[], object]) -> tuple[float, float]:
        """Wall seconds, and the CPU seconds of all its threads meanwhile."""
        wall, cpu = time.perf_counter(), self.cpu()
        work()
        return time.perf_counter() - wall, self.cpu() - cpu

    def megabytes(self) -> int:
        """With any training."""
        family = self.process, *self.process.children()
        return sum(each.memory_info().rss for each in family) >> 20

    def peak_while_training(self) -> int:
        """The most `megabytes`, once the training has ended."""
        most = 0
        with suppress(psutil.NoSuchProcess):
            while self.process.children():
                most = max(most, self.megabytes())
                time.sleep(0.1)
        return most


@contextmanager
def serving(*arguments: object) -> Iterator[Server]:
    command = [sys.executable, "-m", "houghforest", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()


@app.command
def label(*, name: str = "tomato", files: int = 10_000, finished: int = 3) -> None:
    """Start in a large folder. Then click and draw in one image while the full model trains."""
    samples = common.read_split(name, "train").samples[:20]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n}{samples[0].path.suffix}") for n in range(files)]
        for number, path in enumerate(paths):
            source = paths[number % len(samples)]
            copy(samples[number].path, path) if source == path else os.link(source, path)
        start, rows = time.perf_counter(), []
        with serving("label", folder, "--no-browser") as server, ThreadPoolExecutor() as pool:
            for step, path, body in (
                ("start to the first image", "labels", None),
                ("start to the first click", "ready", {}),
            ):
                server.ask("api/images/0/picture?window=0&window=0&window=999&window=999&side=999")
                server.ask(f"api/images/0/{path}", body)
                rows.append([step, time.perf_counter() - start, server.cpu()])
            for number in range(finished):
                edit = {"add": drawn(samples[number].objects), "finished": True}
                server.ask(f"api/images/{number}/labels", edit)
            image, objects = f"api/images/{finished}", samples[finished].objects[:40]
            server.ask(f"{image}/ready", {})
            while not server.process.children():
                server.ask(f"{image}/proposals", {})
                time.sleep(1)
            clicks, edits, memory = [], [], pool.submit(server.peak_while_training)
            for point, shape in zip(boxes.centres(objects.xyxy), drawn(objects), strict=True):

                def click(point: list = point.tolist()) -> None:  # noqa: B008
                    server.ask(f"{image}/outlines", {"inside": [point]})

                def draw(shape: dict = shape) -> None:
                    server.ask(f"{image}/labels", {"add": [shape]})
                    server.ask(f"{image}/proposals", {})

                if not memory.done():
                    clicks.append(server.timed(click))
                    edits.append(server.timed(draw))
                    time.sleep(0.3)
            megabytes = memory.result()
    rows += [[f"{len(clicks)} clicks, 95th percentile", *np.quantile(clicks, 0.95, axis=0)]]
    rows += [[f"{len(edits)} edits, 95th percentile", *np.quantile(edits, 0.95, axis=0)]]
    figures = ([step, f"{wall:.2f}", f"{cpu:.2f}"] for step, wall, cpu in rows)
    common.print_table(["step", "wall s", "CPU s"], figures)
    print(f"Most memory, with training: {megabytes:,} MB")


@app.command
def serve(*, requests: int = 10_000, clients: int = 32, bad: float = 0.5) -> None:
    """Good and bad requests at once, to a `fast` model of pennfudan."""
    dataset = common.read_split("pennfudan", "train")
    model, image = hf.Detector(effort="fast", jobs=1).fit(dataset[:10]), dataset[10].path
    good = image.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.safetensors"))
        with serving("serve", path, "--port", 0) as server, ThreadPoolExecutor(clients) as pool:

            def status(body: bytes) -> int:
                try:
                    return 200 if json.loads(server.ask("predict", body))["objects"] else 0
                except HTTPError as error:
                    return error.code

            status(good), model.predict(image)
            alone = common.timed(lambda: [model.predict(image) for _ in range(100)])[1]
            served = server.timed(lambda: [status(good) for _ in range(100)])[1]
            print(f"CPU ms an image: {10 * alone:.1f} from Python, {10 * served:.1f} served")
            is_bad = np.random.default_rng(0).random(requests) < bad
            for part in np.array_split(is_bad, 4):
                bodies = (good[: len(good) // 2] if each else good for each in part)
                statuses: Counter[int] = Counter()
                wall, cpu = server.timed(partial(statuses.update, pool.map(status, bodies)))[:2]
                load = f"{server.megabytes()} MB, {cpu / wall:.2f} cores busy"
                print(f"{part.sum()} of {len(part)} bad: {dict(statuses)}, {load}")


if __name__ == "__main__":
    app()
