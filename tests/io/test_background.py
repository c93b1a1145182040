"""In every format, a labelled shape that gives no box is never background.

Each file has a cat of 10 x 8 pixels at 2, 2, and one more shape.
"""

import io
import json
import zipfile

import pytest
from roifile import ROI_TYPE, ImagejRoi

from houghforest.cli.label_summary import read_training
from houghforest.io import read_dataset

SIZE = (100, 80)
CAT = [("cat", 2, 2, 12, 10)]


def coco(**shape):
    annotations = [{"image_id": 1, "category_id": 1} | s for s in ({"bbox": [2, 2, 10, 8]}, shape)]
    images, categories = [{"id": 1, "file_name": "a.png"}], [{"id": 1, "name": "cat"}]
    return {"l.json": {"images": images, "categories": categories, "annotations": annotations}}


def labelme(kind, points, label="cat"):
    cat = {"label": "cat", "shape_type": "rectangle", "points": [[2, 2], [12, 10]]}
    return {"a.json": {"shapes": [cat, {"label": label, "shape_type": kind, "points": points}]}}


def table(row):
    return {"l.csv": f"file,class,xmin,ymin,xmax,ymax\na.png,cat,2,2,12,10\n{row}"}


def cvat(shape):
    cat = '<box label="cat" xtl="2" ytl="2" xbr="12" ybr="10"/>'
    return {"l.xml": f'<annotations><image name="a.png">{cat}{shape}</image></annotations>'}


def voc(shape):
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>12</xmax><ymax>10</ymax></bndbox>"
    objects = "".join(f"<object><name>cat</name>{part}</object>" for part in (box, shape))
    return {"a.xml": f"<annotation>{objects}</annotation>"}


def yolo(row):
    return {"a.txt": f"0 .07 .075 .1 .1\n{row}", "classes.txt": "cat"}


def label_studio(**value):
    cat = {"x": 2, "y": 2.5, "width": 10, "height": 10}
    result = [{"value": own | {"labels": ["cat"]}} for own in (cat, value)]
    return {"l.json": [{"data": {"image": "a.png"}, "annotations": [{"result": result}]}]}


def via(**shape):
    cat = {"name": "rect", "x": 2, "y": 2, "width": 10, "height": 8}
    regions = [{"shape_attributes": s, "region_attributes": {"a": "cat"}} for s in (cat, shape)]
    return {"l.json": {"a": {"filename": "a.png", "regions": regions}}}


def via_table(cell):
    cat = json.dumps({"name": "rect", "x": 2, "y": 2, "width": 10, "height": 8}).replace('"', '""')
    header = "filename,region_shape_attributes,region_attributes\n"
    return {"l.csv": header + f'a.png,"{cat}","{{""a"":""cat""}}"\na.png,{cell}'}


def geojson(kind, coordinates):
    cat = {"type": "Polygon", "coordinates": [[[2, 2], [12, 2], [12, 10], [2, 10], [2, 2]]]}
    shapes = cat, {"type": kind, "coordinates": coordinates}
    named = {"type": "Feature", "properties": {"class": "cat"}}
    return {"a.geojson": [named | {"geometry": shape} for shape in shapes]}


def imagej(kind, points=()):
    cat, other = ImagejRoi(roitype=ROI_TYPE.RECT, left=2, top=2, right=12, bottom=10), b"Iout"
    cat.props = "class: cat\n"
    if kind:
        roi = ImagejRoi.frompoints(points)
        roi.roitype, roi.props = kind, cat.props
        other = roi.tobytes()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("1.roi", cat.tobytes())
        archive.writestr("2.roi", other)
    return {"a.zip": content.getvalue()}


@pytest.fixture
def read(export, listed, kinds):
    """`read(files)` is the one sample, which must have its cat, and the kinds of problem."""

    def sample_and_kinds(files, *dots):
        dataset = read_dataset(export(files | {"a.png": SIZE}))
        assert sorted(listed(dataset)["a.png"]) == [*CAT, *dots] and len(dataset) == 1
        return dataset[0], kinds(dataset)

    return sample_and_kinds


@pytest.mark.parametrize(
    "files",
    [
        coco(keypoints=[60, 40, 2]),
        coco(keypoints=[0, 0, 0, 60, 40, 1], bbox=[60, 40, 0, 0]),
        labelme("point", [[60, 40]]),
        table("a.png,cat,60,40,,"),
        cvat('<points label="cat" points="60,40"/>'),
        cvat('<skeleton label="cat"><points points="60,40"/></skeleton>'),
        voc("<point><x>60</x><y>40</y></point>"),
        label_studio(x=60, y=50, width=0.4),
        label_studio(x=60, y=50, width=0.4, rotation=0, type="keypointlabels"),
        via(name="point", cx=60, cy=40),
        geojson("MultiPoint", [[60, 40]]),
        imagej(ROI_TYPE.POINT, [[60, 40]]),
    ],
)
def test_a_dot_is_an_object_without_a_size(read, files):
    sample, kinds = read(files, ("cat", 60, 40, 60, 40))
    assert (sample.objects.is_dot.sum(), len(sample.ignore), kinds) == (1, 0, [])


@pytest.mark.parametrize(
    "files",
    [
        coco(keypoints=[40, 40, 2, 80, 40, 2]),
        coco(bbox=[40, 40, 40, 0]),
        labelme("line", [[40, 40], [80, 40]]),
        labelme("polygon", [[40, 40], [80, 40]]),
        labelme("not invented yet", [[40, 35], [80, 35], [60, 45]]),
        cvat('<polyline label="cat" points="40,40;80,40"/>'),
        cvat('<cuboid label="cat" xtl1="40" ytl1="35" xbr2="80" ybr2="45"/>'),
        cvat('<skeleton label="cat"><points points="40,40"/><points points="80,40"/></skeleton>'),
        yolo("0 .6 .5 .4 0"),
        label_studio(vertices=[{"x": 40, "y": 50}, {"x": 80, "y": 50}], closed=False),
        via(name="polyline", all_points_x=[40, 80], all_points_y=[40, 40]),
        geojson("LineString", [[40, 40], [80, 40]]),
        imagej(ROI_TYPE.POLYLINE, [[40, 40], [80, 40]]),
    ],
)
def test_the_square_around_a_shape_without_an_area_is_ignored(read, files):
    sample, kinds = read(files)
    assert kinds in (["shape without an area"], ["empty box"])
    assert sample.ignore.round(3).tolist() == [[40, 20, 80, 60]]


@pytest.mark.parametrize(
    "files",
    [
        coco(),
        coco(bbox=[1, 2, 3]),
        coco(bbox=[1, 2, 3, float("nan")]),
        labelme("rectangle", [[1, "x"], [3, 4]]),
        labelme("point", [[1, float("nan")]]),
        table("a.png,cat,1,2,3,"),
        table("a.png,cat,1,2,3,#REF!"),
        table("a.png,cat,,,,"),
        table("a.png,cat,1,5,2,30,40"),
        table(",cat,50,50,60,60"),
        cvat('<box label="cat" xtl="1"/>'),
        voc(""),
        voc("<bndbox><xmin>1</xmin></bndbox>"),
        yolo("0 .5"),
        yolo("0 25 40 30 40"),
        yolo("cat .5 .5 .1 .1"),
        label_studio(sequence=[]),
        via(name="rect", x=1),
        via_table('"{""name"'),
        geojson("Polygon", [1, 2]),
        imagej(None),
    ],
)
def test_an_image_with_a_shape_of_unknown_place_teaches_no_background(read, files):
    sample, kinds = read(files)
    assert {"unreadable shape", "invalid box"} & set(kinds)
    assert sample.ignore.tolist() == [[0, 0, *SIZE]]


def test_an_unreadable_shape_is_named_by_its_file_and_line(export):
    (problem,) = read_dataset(export(yolo("0 .5") | {"a.png": SIZE})).problems
    assert problem.detail.startswith("a.txt: line 2 cannot be read: it needs a class")


def test_an_image_that_all_its_boxes_miss_is_no_negative(export):
    files = table("b.png,cat,200,2,212,10\na.png,cat,200,2,212,10") | {"a.png": SIZE, "b.png": SIZE}
    assert [s.ignore.tolist() for s in read_dataset(export(files))] == [[], [[0, 0, *SIZE]]]


def test_a_keypoint_on_an_object_leaves_the_background_around_it(read):
    sample, kinds = read(labelme("point", [[5, 5]], "eye"))
    assert (sample.objects.classes, len(sample.ignore), kinds) == (("cat",), 0, ["keypoint"])


def test_dots_follow_an_image_that_was_resized(export):
    files = labelme("point", [[60, 40]])
    files["a.json"] |= {"imageWidth": 100, "imageHeight": 80}
    assert read_dataset(export(files | {"a.png": (50, 40)}))[0].objects.points[-1].tolist() == [
        30,
        20,
    ]


MARKERS = """<CellCounter_Marker_File><Marker_Data><Marker_Type><Type>1</Type><Name>cat</Name>
<Marker><MarkerX>60</MarkerX><MarkerY>40</MarkerY><MarkerZ>1</MarkerZ></Marker>
</Marker_Type></Marker_Data></CellCounter_Marker_File>"""


@pytest.mark.parametrize(
    "files", [{"dots/CellCounter_b.xml": MARKERS}, {"dots/l.csv": "image,x,y,label\nb,60,40,cat"}]
)
def test_dots_join_the_boxes_of_another_file(export, files):
    root = export(files | {"dots/b.png": SIZE, "a.png": SIZE} | table(""))
    joined = read_training([root / "dots", root / "l.csv"], None)
    assert [sample.objects.is_dot.tolist() for sample in joined] == [[True], [False]]
