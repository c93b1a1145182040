import json

import numpy as np
import pytest

import houghforest as hf
from houghforest.cli import main
from houghforest.data import LazyRaster
from houghforest.io import tiff
from houghforest.io.rings import corners

rasterio = pytest.importorskip("rasterio")


def survey(path, sample):
    """A GeoTIFF whose right half holds no data, and beside it the layer of its objects."""
    pixels = sample.read().pixels.clip(1)
    bands = np.hstack([pixels, 0 * pixels]).transpose(2, 0, 1)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.1, 0, 5e5, 0, -0.1, 53e5)}
    layout = {"dtype": "uint8", "nodata": 0, "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], **place, **layout) as file:
        file.write(bands)
    rings = [
        corners(box)[[0, 1, 2, 3, 0]] * (0.1, -0.1) + (5e5, 53e5) for box in sample.objects.xyxy
    ]
    features = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
        }
        for name, ring in zip(sample.objects.class_name, rings, strict=True)
    ]
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    layer = {"type": "FeatureCollection", "crs": crs, "features": features}
    path.with_suffix(".geojson").write_text(json.dumps(layer))


def test_from_labels_on_a_map_to_results_on_a_map_without_loading_an_image(
    scenes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tiff, "WINDOWED_BYTES", 0)
    monkeypatch.delattr(LazyRaster, "_whole")
    old, new = scenes(2, size=(512, 384), objects=(24, 24))
    survey(tmp_path / "old.tif", old)
    survey(tmp_path / "new.tif", new)
    for line in (
        "inspect old.geojson --sheet labels.png",
        "train old.geojson -o model.safetensors --effort fast",
        "predict model.safetensors new.tif -o out --format geojson --masks --overlays out",
        "evaluate model.safetensors new.geojson --report report.html",
        "explain model.safetensors new.tif -o why.png --data old.geojson --scale 1",
        "votes model.safetensors new.tif -o votes.png --scale 1",
    ):
        assert main(line.split()) == 0
    assert '"jpeg":' in (tmp_path / "report.html").read_text("utf-8")
    found = hf.read_dataset("out/new.geojson", images=".")[0].objects
    assert found.counts == new.objects.counts and (tmp_path / "out/new.jpg").exists()
    drawn, true = (x.mask[np.equal(x.class_name, "disc")].any(0) for x in (found, new.objects))
    assert (drawn[:, :512] & true).sum() > 0.9 * max(drawn.sum(), true.sum())
