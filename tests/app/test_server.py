import json
import subprocess
import sys
from http.client import HTTPConnection
from io import BytesIO
from urllib.parse import urlsplit

import numpy as np
import pytest
import tifffile
from PIL import Image

from houghforest.app.labels import shape
from houghforest.app.server import LOOPBACK, listen
from houghforest.cli import main

DISC = shape("disc", "rectangle", [1, 2, 30, 40])


def ask(address, body=None, **headers):
    url = urlsplit(address)
    connection = HTTPConnection(url.netloc)
    content = None if body is None else json.dumps(body)
    headers["Content-Type"] = "application/json"
    connection.request("POST" if content else "GET", f"{url.path}?{url.query}", content, headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_only_local_requests_with_the_token_are_answered(serve, folder):
    address, _ = serve(folder)
    edit = f"{address}api/images/0/labels", {"add": [DISC]}
    assert ask(address.replace("token", "other"))[0] == ask(address[:-6])[0] == 403
    assert ask(*edit, Host="example.org")[0] == ask(*edit, Origin="http://localhost:1")[0] == 403
    assert not list(folder.glob("*.json"))
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(*edit, **tunnel)[0] == 200


def test_nothing_outside_the_folder_is_served(serve, folder, tmp_path):
    (folder / "scene5_000.png").rename(tmp_path / "private.png")
    (folder / "scene5_000.png").symlink_to(tmp_path / "private.png")
    (tmp_path / "private.json").write_text('{"shapes": [{"label": "secret", "points": [[1, 1]]}]}')
    (folder / "scene5_001.json").symlink_to(tmp_path / "private.json")
    address, _ = serve(folder)
    status, body = ask(f"{address}api/images/0")
    assert status == 409 and b"leads out of" in body
    assert b"secret" not in ask(f"{address}api/images/1/labels")[1]
    for path in "api/images/8", "api/images/-1", "..%2Froutes.py", "types.d.ts":
        assert ask(address + path)[0] == 404


def test_a_malformed_edit_is_refused(serve, folder):
    address, _ = serve(folder)
    for points in [], [[1]], [[1, 1e30]], [[1, float("nan")]], "x":
        assert ask(f"{address}api/images/0/labels", {"add": [DISC | {"points": points}]})[0] == 422
    assert not list(folder.glob("*.json"))


def test_a_part_of_a_deep_tiff_is_shown_at_the_levels_asked_for(serve, tmp_path):
    ramp = np.broadcast_to(np.arange(6000, dtype=np.uint16), (3000, 6000))
    tifffile.imwrite(tmp_path / "slide.tif", ramp, tile=(256, 256), compression="zlib")
    address, _ = serve(tmp_path)
    window = "window=4000&window=0&window=5000&window=500"
    _, body = ask(f"{address}api/images/0/picture?{window}&side=500&low=4000&high=5000")
    picture = np.array(Image.open(BytesIO(body)))
    assert picture.shape == (250, 500, 3)
    assert np.allclose(picture[9, [0, 250, 499], 0], [0, 128, 255], atol=3)


def test_the_command_prints_its_address_and_a_kill_loses_no_edit(folder, saved):
    command = [sys.executable, "-m", "houghforest", "label", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:") and b"<canvas" in ask(address)[1]
            assert ask(f"{address}api/images/0/labels", {"add": [DISC]})[0] == 200
        finally:
            process.kill()
    assert saved(0)["shapes"][0]["points"] == DISC["points"]


@pytest.mark.parametrize(
    "line, cause",
    [
        ("{folder}/absent", "is not a folder"),
        ("{folder} --port {port}", "already in use"),
        ("{folder} --model {folder}/scene5_000.png", "scene5_000.png"),
    ],
)
def test_a_mistake_gives_one_message(folder, capsys, line, cause):
    with listen(LOOPBACK, 0) as taken:
        assert (
            main(["label", *line.format(folder=folder, port=taken.getsockname()[1]).split()]) == 1
        )
    out, err = capsys.readouterr()
    assert not out and cause in err
