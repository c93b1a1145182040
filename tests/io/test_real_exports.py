"""The tools' own exports give the counts and first boxes that were recorded with them."""

import csv

import numpy as np
import pytest
from PIL import Image

from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.images import read_image

# Images, objects, and one object: its class and corners.
EXPECTED = {
    "coco/compressed_rle": (2, 50, "person", 282, 207, 330, 356),
    "coco/cvat_polygons_rle": (4, 23, "bird", 569.07, 107.52, 816.63, 500.41),
    "coco/roboflow_sharks": (10, 60, "primary", 0, 36, 106.36, 148.33),
    "csv/deepforest": (1, 37, "Dead", 149, 105, 173, 129),
    "csv/mosquitos": (4, 4, "culex", 1459, 1389, 1826, 2062),
    "csv/tensorflow_raccoon": (40, 44, "raccoon", 4, 4, 271, 180),
    "cvat/mixed_shapes": (4, 23, "bird", 569.07, 107.52, 816.63, 500.41),
    "cvat/project_subsets": (6, 6, "label1", 0, 2, 4, 4),
    "imagej/eggs_roiset": (1, 120, "object", 72, 124, 110, 159),
    "imagej/mixed_zip": (1, 2, "object", 158, 98, 249, 163),
    "imagej/single_rois": (1, 7, "object", 43, 19, 86, 55),
    "label_images/cellpose_png": (1, 503, "object", 94, 0, 160, 29),
    "label_images/stardist_tiff": (1, 65, "object", 227, 239, 238, 247),
    "label_images/voc_palette_png": (3, 12, "person", 191, 107, 314, 328),
    "label_studio/polygons": (1, 1, "Airplane", 384, 63.37, 578.94, 356.76),
    "label_studio/rectangles": (2, 4, "parasites", 1040.44, 1978.87, 1157.74, 2111.48),
    "label_studio/rotated_rectangles": (3, 25, "Butterfly", 62.91, 551.31, 192.47, 664.16),
    "labelme/all_shape_types": (1, 5, "rectangle", 32, 35, 132, 135),
    "labelme/polygons_group_ids": (3, 12, "person", 191.81, 107.34, 313.81, 327.34),
    "labelme/rectangles": (2, 7, "person", 91, 107, 240, 330),
    "qupath/classified_objects": (1, 6, "class_1", 246, 312, 425, 487),
    "qupath/named_regions": (1, 2, "object", 98, 1285, 507, 1763),
    "via/via1_bottles": (14, 30, "bottle", 5, 382, 192, 742),
    "via/via2_mixed_shapes/via_region_data.csv": (4, 23, "strawberry", 144, 425, 190, 479),
    "via/via2_mixed_shapes/via_region_data.json": (4, 23, "strawberry", 144, 425, 190, 479),
    "via/via2_project/car-damage-val.json": (8, 12, "damage", 364, 143, 554, 633),
    "via/via2_project/via_region_data.csv": (8, 12, "damage", 364, 143, 554, 633),
    "via/via2_project/val_multiclass.json": (8, 24, "headlamp", 185, 4, 506, 143),
    "voc/bccd_layout": (2, 39, "WBC", 260, 177, 491, 376),
    "voc/labelimg": (2, 22, "rectangle", 42, 43, 233, 189),
    "voc/roboflow_chess": (2, 14, "black-king", 555, 101, 623, 210),
    "yolo/labelimg_flat": (2, 22, "rectangle", 44, 44, 234, 188),
    "yolo/roboflow_segment": (10, 60, "primary", 0.72, 89.85, 266.63, 370.67),
    "yolo/ultralytics_detect": (8, 30, "bowl", 1.08, 187.69, 612.67, 473.53),
}
DOTS = {
    "cvat/project_subsets": 9,
    "imagej/mixed_zip": 20,
    "labelme/all_shape_types": 1,
    "qupath/classified_objects": 3,
    "qupath/named_regions": 3,
}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_export_gives_its_counts_and_first_box(shared, listed, name):
    images, count, *first = EXPECTED[name]
    found = listed(read_dataset(shared / "formats" / name))
    objects = [row for rows in found.values() for row in rows]
    dots = sum(row[1:3] == row[3:] for row in objects)
    assert (len(found), len(objects) - dots, dots) == (images, count, DOTS.get(name, 0))
    assert tuple(first) in objects


@pytest.mark.parametrize(
    "form", ["coco_cvat", "coco_v2", "cvat", "labelme", "openimages_csv", "yolo_darknet"]
)
def test_every_form_of_one_set_gives_the_same_boxes(shared, tmp_path, listed, form):
    folder = shared / "formats/same_labels"
    with (folder / "sizes.csv").open() as file:
        for name, width, height in list(csv.reader(file))[1:]:
            Image.new("L", (int(width), int(height))).save(tmp_path / name)
    expected, found = (listed(read_dataset(folder / f, tmp_path)) for f in ("voc", form))
    assert len(found) == (4 if form == "labelme" else 100)
    assert all(sorted(rows) == sorted(expected[name]) for name, rows in found.items())


@pytest.mark.parametrize("name", ["same_labels", "via/via2_project", "via/via2_mixed_shapes"])
def test_a_folder_of_rival_exports_asks_for_a_choice(shared, name):
    with pytest.raises(InputError, match="more than one set of labels"):
        read_dataset(shared / "formats" / name)


def test_all_orientations_of_a_photo_look_alike(shared):
    paths = sorted((shared / "formats/awkward_images/exif_orientation").glob("*.jpg"))
    first, *others = (read_image(path).pixels[::8, ::8].astype(float) for path in paths)
    assert len(others) == 7
    assert max(np.abs(other - first).mean() for other in others) < 5
