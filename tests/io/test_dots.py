import numpy as np
import pytest
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi

from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.arrays import dataset_from_arrays

SIZE = (100, 80)
HEADINGS = "image,class,xmin,ymin,xmax,ymax\n"


def point_file(points):
    """As DotDotGoose saves it."""
    return {"classes": ["gull", "tern"], "points": points, "colors": {}, "metadata": {}}


def test_dotdotgoose_leaves_out_an_image_that_was_only_loaded(export, listed, kinds):
    points = {"a.png": {"tern": [{"x": 6.5, "y": 7}]}, "b.png": {}, "c.png": {"gull": []}}
    dataset = read_dataset(export({"s.pnt": point_file(points)} | dict.fromkeys(points, SIZE)))
    assert listed(dataset) == {"a.png": [("tern", 6.5, 7, 6.5, 7)], "c.png": []}
    assert (dataset.classes, kinds(dataset)) == (("gull", "tern"), ["unlabelled image"])


@pytest.mark.parametrize(("tag", "upright"), [(3, [90, 60]), (6, [60, 10])])
def test_dotdotgoose_points_are_turned_with_their_photograph(export, tag, upright):
    root = export({"s.pnt": point_file({"a.jpg": {"gull": [{"x": 10, "y": 20}]}})})
    (exif := Image.Exif())[274] = tag
    Image.new("RGB", SIZE).save(root / "a.jpg", exif=exif)
    assert read_dataset(root)[0].objects.dots.tolist() == [upright]


def test_dotdotgoose_exports_its_points_as_a_table_but_its_counts_are_no_labels(export, listed):
    points = "survey id,image,class,x,y\n,a.png,gull,6.5,7.0"
    root = export({"p.csv": points, "c.csv": "survey id,image,gull,x,y\n,a.png,1,8.5,53.2"})
    assert listed(read_dataset(root)) == {"a.png": [("gull", 6.5, 7, 6.5, 7)]}


def test_the_first_counter_of_imagej_is_one_class_with_or_without_others(export):
    def roi(counters):
        points = ImagejRoi.frompoints([[5, 5], [9, 9]])
        points.roitype, points.counters = ROI_TYPE.POINT, counters
        return points.tobytes()

    files = {"a.roi": roi(None), "b.roi": roi(np.uint8([0, 2])), "a.png": SIZE, "b.png": SIZE}
    names = [sample.objects.class_name for sample in read_dataset(export(files))]
    assert names == [["object", "object"], ["object", "counter 2"]]


def test_a_box_takes_the_one_dot_that_repeats_it(export, listed, kinds):
    rows = "a.png,cat,10,10,50,50\na.png,cat,36,30,,\na.png,cat,31,30,,\na.png,cat,48,48,,"
    dataset = read_dataset(export({"t.csv": HEADINGS + rows, "a.png": SIZE}))
    assert [row[1] for row in listed(dataset)["a.png"]] == [10, 36, 48]
    assert kinds(dataset) == ["dot on a box"]


def test_dots_in_boxes_are_objects_if_their_class_also_occurs_alone(export):
    rows = "a.png,cat,10,10,50,50\na.png,fly,30,30,,\na.png,fly,70,70,,"
    (sample,) = read_dataset(export({"t.csv": HEADINGS + rows, "a.png": SIZE}))
    assert sample.objects.counts == {"cat": 1, "fly": 2}


def test_dots_beside_the_image_and_double_clicks_are_reported(export, listed, kinds):
    rows = "image,class,x,y\na.png,c,101,5\na.png,c,150,5\na.png,c,7,7\na.png,c,7,7\nb.png,c,150,5"
    dataset = read_dataset(export({"t.csv": rows, "a.png": SIZE, "b.png": SIZE}))
    assert [row[1:3] for row in listed(dataset)["a.png"]] == [(100, 5), (7, 7)]
    assert kinds(dataset) == ["dot outside the image"] * 2 + ["duplicate dot"]
    assert [sample.ignore.tolist() for sample in dataset] == [[], [[0, 0, *SIZE]]]


def test_points_in_degrees_are_not_taken_for_pixels(export):
    layer = {"type": "MultiPoint", "coordinates": [[8.5001, 53.2001], [8.5002, 53.2003]]}
    with pytest.raises(InputError, match="places on a map"):
        read_dataset(export({"a.geojson": layer, "a.png": SIZE}))


def test_points_in_python_follow_the_boxes_and_are_checked(listed):
    image = [np.zeros((20, 90), np.uint8)]
    dataset = dataset_from_arrays(image, [[1, 1, 5, 5]], [["a", "b"]], points=[[[50, 9]]])
    assert listed(dataset) == {"image 0": [("a", 1, 1, 5, 5), ("b", 50, 9, 50, 9)]}
    with pytest.raises(InputError, match="the points seem to be y, x"):
        dataset_from_arrays(image, None, points=[[[9, 50], [5, 70]]])
    with pytest.raises(InputError, match="dots are given as points="):
        dataset_from_arrays(image, [[[50, 9]]])
