import json

import numpy as np
import pytest

from houghforest.data import Crop, Detections, PixelSize
from houghforest.errors import InputError
from houghforest.io import read_dataset, tiff
from houghforest.io.images import read_image
from houghforest.io.inputs import find_images
from houghforest.io.rings import corners
from houghforest.io.writers import open_writer

rasterio = pytest.importorskip("rasterio")
warp = pytest.importorskip("rasterio.warp")

UTM, WEST, NORTH = "EPSG:32633", 520_000, 5_300_000
BOXES = np.array([[10.0, 20, 40, 60], [100, 30, 130, 50]])


def save_image(path, west=WEST, bands=3, mask=None, **settings):
    settings = {"crs": UTM, "transform": rasterio.Affine(0.5, 0, west, 0, -0.5, NORTH)} | settings
    with rasterio.open(path, "w", "GTiff", 160, 96, bands, dtype="uint8", **settings) as file:
        file.write(np.full((bands, 96, 160), 90, np.uint8))
        if mask is not None:
            file.write_mask(mask)
    return path


def save_layer(path, crs, named=True, xyxy=BOXES, properties=({"class": "oak"}, {"Class": "ash"})):
    features = []
    for box, own in zip(xyxy, properties, strict=True):
        ring = corners(box)[[0, 1, 2, 3, 0]] * (0.5, -0.5) + (WEST, NORTH)
        ring = np.column_stack(warp.transform(UTM, crs, *ring.T)).tolist()
        geometry = {"type": "MultiPolygon", "coordinates": [[ring]]}
        features.append({"type": "Feature", "properties": own, "geometry": geometry})
    layer = {"type": "FeatureCollection", "features": features}
    if named:
        name = f"urn:ogc:def:crs:{crs.replace(':', '::')}".replace("EPSG::4326", "OGC:1.3:CRS84")
        layer["crs"] = {"type": "name", "properties": {"name": name}}
    path.write_text(json.dumps(layer))
    return path


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_a_layer_lands_on_its_pixels(crs, named, tmp_path):
    save_image(tmp_path / "wood.tif")
    (sample,) = read_dataset(save_layer(tmp_path / "trees.geojson", crs, named))
    assert sample.objects.class_name == ["oak", "ash"] and sample.objects.outlines is None
    np.testing.assert_allclose(sample.objects.xyxy, BOXES, atol=0.01)


@pytest.mark.parametrize(
    ("crs", "name"),
    [
        ("ESRI:102013", "urn:ogc:def:crs:ESRI::102013"),
        (UTM, "urn:ogc:def:crs,crs:EPSG::32633,crs:EPSG::5773"),
        (UTM, "EPSG:32633+5773"),
        (UTM, "http://www.opengis.net/def/crs/EPSG/0/32633"),
        ("EPSG:3035", "urn:ogc:def:crs:EPSG:6.6:3035"),
    ],
)
def test_a_crs_may_be_of_any_authority_or_compound(crs, name, tmp_path):
    save_image(tmp_path / "a.tif")
    layer = json.loads(save_layer(tmp_path / "a.geojson", crs).read_text())
    layer["crs"]["properties"]["name"] = name
    (tmp_path / "a.geojson").write_text(json.dumps(layer))
    np.testing.assert_allclose(read_dataset(tmp_path)[0].objects.xyxy, BOXES, atol=1)


def test_points_on_the_map_are_dots_of_the_image_under_them(tmp_path):
    for number in range(2):
        save_image(tmp_path / f"{number}.tif", WEST + 80 * number)
    layer = json.loads(save_layer(tmp_path / "a.geojson", UTM).read_text())
    points = {"type": "MultiPoint", "coordinates": [[WEST + 5, NORTH - 4], [WEST + 90, NORTH - 2]]}
    layer["features"][1]["geometry"] = points
    (tmp_path / "a.geojson").write_text(json.dumps(layer))
    assert [s.objects.points[-1].tolist() for s in read_dataset(tmp_path)] == [[10, 8], [20, 4]]


def test_points_that_are_written_on_the_map_read_back_in_place(tmp_path):
    save_image(tmp_path / "a.tif", WEST)
    (image,), classes = find_images([tmp_path]), ("ash",)
    found = Detections(
        np.array([[4.0, 6, 16, 10]]), np.zeros(1, int), np.ones(1), classes, (40, 40)
    )
    with open_writer(tmp_path / "a.geojson", [image], classes, points=True) as write:
        write(image, found)
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert feature["geometry"] == {"type": "Point", "coordinates": [WEST + 5, NORTH - 4]}
    assert read_dataset(tmp_path)[0].objects.dots.tolist() == [[10, 8]]


def test_one_layer_labels_each_image_that_it_lies_over(tmp_path):
    for number in range(3):
        save_image(tmp_path / f"{number}.tif", WEST + 80 * number)
    xyxy = BOXES[0] + np.array([[0, 0, 0, 0], [160, 0, 160, 0], [0, 900, 0, 900]])
    layer = save_layer(tmp_path / "a.geojson", "EPSG:3857", xyxy=xyxy, properties=[{}] * 3)
    dataset = read_dataset(layer)
    assert [sample.name for sample in dataset] == ["0.tif", "1.tif"]
    np.testing.assert_allclose([s.objects.xyxy[0] for s in dataset], BOXES[[0, 0]], atol=0.01)
    assert {p.kind for p in dataset.problems} == {"box outside the image", "unlabelled image"}


def test_the_class_is_the_only_text_field_that_repeats(tmp_path):
    save_image(tmp_path / "a.tif")
    fields = [{"fid": i, "tag": f"t{i}", "species": "oak"} for i in range(2)]
    assert read_dataset(save_layer(tmp_path / "a.geojson", UTM, True, BOXES, fields)).classes == (
        "oak",
    )
    fields = [each | {"site": "north"} for each in fields]
    with pytest.raises(InputError, match="site, species could be the class"):
        read_dataset(save_layer(tmp_path / "a.geojson", UTM, True, BOXES, fields))


@pytest.mark.parametrize("image", ["wood.tif", "trees.tif"])
def test_a_layer_of_another_place_is_refused(tmp_path, image):
    save_image(tmp_path / image, WEST + 5000)
    with pytest.raises(InputError, match="no GeoTIFF beside it lies there"):
        read_dataset(save_layer(tmp_path / "trees.geojson", UTM))


def test_a_crs_is_never_opened_as_a_file(tmp_path):
    save_image(tmp_path / "a.tif")
    (tmp_path / "crs.wkt").write_text(rasterio.CRS.from_string(UTM).to_wkt())
    layer = json.loads(save_layer(tmp_path / "a.geojson", UTM).read_text())
    layer["crs"]["properties"]["name"] = str(tmp_path / "crs.wkt")
    (tmp_path / "a.geojson").write_text(json.dumps(layer))
    with pytest.raises(InputError, match=r"a\.geojson"):
        read_dataset(tmp_path / "a.geojson")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 15, 0, -1e-5, 48)},
        {"crs": "+proj=tmerc +lon_0=14.2 +ellps=GRS80 +units=m"},
        {"transform": rasterio.Affine(0.4, 0.3, WEST, 0.3, -0.4, NORTH)},
    ],
)
def test_results_lie_over_the_image_for_gdal_and_read_back(settings, tmp_path):
    pyogrio = pytest.importorskip("pyogrio")
    (image,) = images = find_images([save_image(tmp_path / "a.tif", **settings)])
    wedge = Crop(100, 30, np.tri(20, 30, 10, bool))
    found = Detections(BOXES, np.arange(2), np.full(2, 0.75), ("a", "b"), (160, 96), [None, wedge])
    with open_writer(path := tmp_path / "a.geojson", images, found.classes) as write:
        write(image, found)
    layer = pyogrio.read_info(path, force_total_bounds=True)
    with rasterio.open(image.path) as file:
        assert rasterio.CRS.from_user_input(layer["crs"]) == file.crs
        west, south, east, north = layer["total_bounds"]
        x, y = rasterio.transform.xy(file.transform, [0, 0, 96, 96], [0, 160] * 2, offset="ul")
        assert min(x) < west < east < max(x) and min(y) < south < north < max(y)
    back = read_dataset(path)[0].objects
    np.testing.assert_allclose(back.xyxy, BOXES, atol=1e-3)
    assert back.class_name == ["a", "b"] and back.confidence.tolist() == [0.75, 0.75]
    assert abs(back.crops[1].area - wedge.area) < 5


@pytest.mark.parametrize("windowed_bytes", [0, 2**30])
@pytest.mark.parametrize("bands", [1, 3])
def test_a_mask_band_marks_no_data(bands, windowed_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "WINDOWED_BYTES", windowed_bytes)
    mask = np.tri(96, 160, dtype=bool)
    path = save_image(tmp_path / "a.tif", bands=bands, mask=mask, tiled=True, compress="jpeg")
    raster = read_image(path)
    assert raster.pixels.shape == (96, 160, bands) and (raster.valid == mask).all()


def test_only_true_metres_are_a_pixel_size(tmp_path):
    assert read_image(save_image(tmp_path / "a.tif")).pixel_size == PixelSize(0.5, 0.5, "m")
    for crs in "EPSG:3857", "EPSG:4326", "EPSG:2263":
        assert read_image(save_image(tmp_path / "a.tif", crs=crs)).pixel_size is None
