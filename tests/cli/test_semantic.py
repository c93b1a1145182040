import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from PIL import Image

import houghforest as hf
from houghforest.cli import main
from houghforest.io.provenance import is_result


@pytest.fixture(scope="module")
def labelled_folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("semantic")
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("ground\ndisc\nsquare\n")
    for number, sample in enumerate(scenes(7)):
        classes = np.tensordot(sample.objects.class_id + 1, sample.objects.mask, 1)
        classes[:10] = 255
        Image.fromarray(sample.read().pixels).save(folder / "images" / f"{number}.png")
        Image.fromarray(np.uint8(classes)).save(folder / "labels" / f"{number}.png")
    (folder / "train.txt").write_text("\n".join("01234"))
    (folder / "test.txt").write_text("5\n6\n")
    line = ["train", str(folder / "train.txt"), "-o", str(folder / "m.safetensors")]
    assert main([*line, "--features", "classic"]) == 0
    return folder


@pytest.fixture(autouse=True)
def _in_the_folder(labelled_folder, monkeypatch):
    monkeypatch.chdir(labelled_folder)


def test_label_images_train_a_model_that_is_scored_by_pixel(run):
    scores = json.loads(run("evaluate m.safetensors test.txt --json").out)
    assert min(scores[key] for key in ("pixel_accuracy", "class_accuracy", "mean_iou")) > 0.85
    assert "all pixels" in run("evaluate m.safetensors test.txt").out
    assert "method rfrf on classic features, from 5 images" in run("inspect m.safetensors").out


def test_predict_writes_an_indexed_png_and_an_overlay(run):
    result = run("predict m.safetensors images/5.png -o maps")
    assert result.status == 0
    assert result.out.startswith("5.png: ground ")
    with Image.open("maps/5.png") as found, Image.open("labels/5.png") as truth:
        assert found.mode == "P"
        assert (np.array(found) == np.array(truth))[10:].mean() > 0.95
    assert Path("maps/overlays/5.jpg").exists()


def test_a_geotiff_gives_a_geotiff_and_the_area_of_each_class(run):
    pixels = np.array(Image.open("images/5.png")).clip(1)
    pixels[:, :20] = 0
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}
    with rasterio.open(
        "land.tif", "w", "GTiff", 192, 144, 3, dtype="uint8", nodata=0, **place
    ) as f:
        f.write(pixels.transpose(2, 0, 1))
    result = run("predict m.safetensors land.tif -o cover --measurements areas.csv")
    assert "m²" in result.out
    with rasterio.open("cover/land.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (*place.values(), 255)
        assert file.tags(1)["CLASS_1"] == "disc"
        classes = file.read(1)
    assert np.array_equal(classes == 255, ~pixels.any(2))
    assert (classes == np.array(Image.open("labels/5.png")))[10:, 20:].mean() > 0.95
    assert is_result(Path("cover/land.tif"))
    table = pd.read_csv("areas.csv")
    assert table["area"].tolist() == [(classes == number).sum() / 4 for number in range(3)]
    assert table["share"].sum() == pytest.approx(1)


def test_a_stopped_run_labels_only_what_is_left(run, monkeypatch):
    line, seen = "predict m.safetensors images/[456].png -o {0} --measurements {0}.csv --jobs 1", []
    whole, predict = run(line.format("whole")), hf.Segmenter.predict

    def stopping(self, raster, **settings):
        seen.append(Path(raster.name).stem)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return predict(self, raster, **settings)

    monkeypatch.setattr(hf.Segmenter, "predict", stopping)
    assert run(line.format("parts")).status
    assert "--scale" in run(line.format("parts") + " --scale 2").err
    Path("parts/4.png").unlink()
    assert run(line.format("parts")).out == whole.out
    assert seen == list("45646")
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert {x.name for x in Path("parts").iterdir()} == {"4.png", "5.png", "6.png", "overlays"}


def test_a_cluster_writes_the_same_maps(run):
    distributed = pytest.importorskip("distributed")
    line, local = (
        "predict m.safetensors images/[56].png -o",
        {"host": "127.0.0.1", "protocol": "tcp"},
    )
    with distributed.LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, **local
    ) as cluster:
        assert (
            run(f"{line} far --scheduler {cluster.scheduler_address}").out
            == run(f"{line} near").out
        )
    assert Path("far/6.png").read_bytes() == Path("near/6.png").read_bytes()


def test_label_images_are_not_overwritten_by_maps(run):
    before = Path("labels/5.png").read_bytes()
    assert run("predict m.safetensors images/5.png -o labels").status == 1
    assert Path("labels/5.png").read_bytes() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict m.safetensors images -o found.json", "name a folder"),
        ("predict m.safetensors images --counts counts.csv", "finds no objects"),
        ("predict m.safetensors images --confidence 0.5", "no confidence"),
        ("evaluate m.safetensors test.txt --report r.html", "is for objects"),
        ("evaluate m.safetensors test.txt --radius 2", "takes no radius"),
        ("explain m.safetensors images/5.png -o why.png", "needs a model of objects"),
        ("train train.txt -o other.safetensors --method hfrf", "no boxes"),
    ],
)
def test_what_needs_objects_is_refused(run, line, cause):
    result = run(line)
    assert result.status == 1
    assert cause in " ".join(result.err.split())
