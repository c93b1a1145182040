"""Each reader on small files of its tool's making. The cat is always at 10, 20, 40, 60."""

import base64
import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi, roiread, roiwrite

from houghforest.data import VOID, Detections
from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.inputs import find_images
from houghforest.io.writers import open_writer

SIZE = (100, 80)
CAT = [("cat", 10, 20, 40, 60)]
ROW = "0 0.25 0.5 0.3 0.5\n"
BNDBOX = "<bndbox><xmin>10</xmin><xmax>40</xmax><ymin>20</ymin><ymax>60</ymax></bndbox>"


def voc(filename="a.jpg", inside=""):
    cat = f"<object><name>cat</name>{inside}{BNDBOX}</object>"
    return f"<annotation><filename>{filename}</filename>{cat}</annotation>"


def cvat(shapes):
    return (
        f'<annotations><image name="a.jpg" width="100" height="80">{shapes}</image></annotations>'
    )


def encoded(pixels):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


def test_coco_keeps_ids_and_matches_the_classes_of_splits_by_name(export, coco, listed):
    train, test = coco(category_id=7), coco(name="b.jpg", category_id="0", image_id="1")
    train["categories"] = [{"id": 7, "name": "cat"}, {"id": 3, "name": "dog"}]
    test["categories"] = [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]
    root = export({"train.json": train, "valid/_annotations.coco.json": test})
    dataset = read_dataset(root)
    assert (dataset.classes, dataset.category_ids) == (("cat", "dog"), (7, 3))
    assert listed(dataset.for_training()) == {"a.jpg": CAT}
    assert listed(dataset.for_testing()) == {"b.jpg": CAT}


def test_roboflows_project_category_is_no_class(export, coco):
    labels = coco()
    labels["categories"] = [
        {"id": 0, "name": "cat", "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": "cat"},
    ]
    assert read_dataset(export({"l.json": labels})).category_ids == (1,)


@pytest.mark.parametrize(("extra", "crowd"), [({}, True), ({"attributes": {"occluded": 0}}, False)])
def test_a_coco_crowd_is_one_unless_it_is_only_a_cvat_mask(export, coco, extra, crowd):
    runs = {"size": [80, 100], "counts": [100, 50, 7850]}
    root = export({"l.json": coco(iscrowd=1, segmentation=runs, **extra)})
    assert read_dataset(root)[0].crowd.tolist() == [crowd]


def test_coco_runs_may_be_text_and_a_category_may_have_no_name(export, coco):
    document = coco(segmentation={"size": [80, 100], "counts": ["7990", "10"]})
    document["categories"][0]["name"] = None
    objects = read_dataset(export({"l.json": document}) / "l.json")[0].objects
    assert (objects.class_name, objects.crops[0].box) == (["object"], (99, 70, 100, 80))


def test_coco_runs_that_do_not_fill_the_image_leave_a_box(export, coco, kinds):
    labels = coco(segmentation={"size": [80, 100], "counts": [5, 5]})
    dataset = read_dataset(export({"l.json": labels, "a.jpg": SIZE}))
    assert kinds(dataset) == ["invalid outline"]
    assert dataset[0].objects.crops == [None]


@pytest.mark.parametrize("counts", ["", "0o", "11", "0PPPPPP3", "o" * 99 + "1", "é"])
def test_damaged_compressed_runs_name_their_file_when_drawn(export, coco, counts):
    labels = coco(segmentation={"size": [80, 100], "counts": counts})
    with pytest.raises(InputError, match=r"l\.json: a\.jpg: the run lengths"):
        _ = read_dataset(export({"l.json": labels}))[0].objects.crops


def test_voc_skips_parts_and_marks_difficult_objects(export, listed):
    inside = f"<difficult>1</difficult><part><name>head</name>{BNDBOX.replace('0<', '<')}</part>"
    dataset = read_dataset(export({"a.xml": voc(inside=inside), "a.jpg": SIZE}))
    assert listed(dataset) == {"a.jpg": CAT}
    assert dataset[0].crowd.all()


def test_voc_pairs_renamed_files_by_their_names(export, listed):
    dataset = read_dataset(export({"b.xml": voc("a.jpg"), "a.jpg": SIZE, "b.jpg": SIZE}))
    assert listed(dataset) == {"b.jpg": CAT}


def test_voc_image_sets_are_splits(export):
    files = {f"Annotations/{name}.xml": voc(name) for name in "abc"}
    root = export(files | {"ImageSets/Main/trainval.txt": "a\nb\n", "ImageSets/Main/test.txt": "c"})
    assert [sample.split for sample in read_dataset(root)] == ["train", "train", "test"]
    assert len(read_dataset(root / "ImageSets/Main/trainval.txt")) == 2


def test_an_empty_yolo_file_is_a_negative_and_no_file_is_unlabelled(export, listed, kinds):
    files = {"a.txt": ROW, "b.txt": "", "classes.txt": "cat\n", "todo.txt": "more cats"}
    dataset = read_dataset(export(files | {f"{name}.jpg": SIZE for name in "abc"}))
    assert listed(dataset) == {"a.jpg": CAT, "b.jpg": []}
    assert kinds(dataset) == ["unlabelled image"]


@pytest.mark.parametrize(
    ("settings", "text", "folder"),
    [
        ("data.yaml", "train: ../train/images\nnames: [cat]", "train/{}"),
        ("data.yaml", "train: D:\\work\\train\\images\nnames: [cat]", "train/{}"),
        ("pets.yml", "path: /gone\ntrain: [images/day]\nval:\nnames: {0: cat}", "{}/day"),
        ("data.yaml", "train: images/day\nval: images/day\nnames: [cat]", "{}/day"),
        ("data.yaml", "train: list.txt\nnames: [cat]", "{}/day"),
        ("obj.data", "train = data/list.txt\nnames = data/obj.names", "{}/day"),
    ],
)
def test_yolo_settings_lead_to_their_split(export, listed, settings, text, folder):
    image, label = folder.format("images") + "/a.jpg", folder.format("labels") + "/a.txt"
    lists = {"list.txt": f"data/{image}\n", "obj.names": "cat"}
    root = export({settings: text, image: SIZE, label: ROW} | lists)
    for source in (root, root / settings):
        dataset = read_dataset(source)
        assert (listed(dataset), dataset[0].split) == ({"a.jpg": CAT}, "train")
        assert not dataset.problems


def test_yolo_class_names_stay_text(export):
    root = export({"data.yaml": "names: [no, 01, 1e3]", "labels/a.txt": ROW})
    assert read_dataset(root).classes == ("no", "01", "1e3")


@pytest.mark.parametrize(
    "row",
    ["0 .25 .5 .3 .5 .9", "0.0\t0,25\t0,5\t0,3\t0,5", "0 .1 .25 .4 .25 .2 .75", "0,.25,.5,.3,.5"],
)
def test_yolo_rows_are_boxes_or_polygons_with_or_without_confidence(export, listed, row):
    root = export({"a.txt": row, "classes.txt": "cat", "a.jpg": SIZE})
    assert listed(read_dataset(root)) == {"a.jpg": CAT}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0 25 40 30 40", "line 1 .*fractions"),
        ("0 .5 .5 .2 .2 .5 .5 2", "line 1 .*kpt_shape"),
        (ROW + "1 .5 .5 .1 .1", "line 2 .*class 1 is not among"),
    ],
)
def test_yolo_files_in_another_convention_are_refused(export, rows, cause):
    with pytest.raises(InputError, match=rf"a\.txt: {cause}"):
        read_dataset(export({"a.txt": rows, "classes.txt": "cat"}))


def test_labelme_shapes_groups_and_embedded_image(export, listed, kinds):
    def shape(label, kind, points, **extra):
        return {"label": label, "shape_type": kind, "points": points, **extra}

    shapes = [
        shape("cat", "rectangle", [[40, 60], [10, 20]]),
        shape("ball", "circle", [[50, 50], [53, 54]]),
        shape("dog", "polygon", [[0, 0], [5, 0], [5, 5]], group_id=0),
        shape("dog", "polygon", [[7, 7], [9, 7], [9, 9]], group_id=0),
        shape("blot", "mask", [[60, 5], [63, 7]], mask=encoded(np.ones((3, 4), np.uint8))),
        shape("__ignore__", "rectangle", [[90, 70], [99, 79]]),
        shape("eye", "point", [[1, 1]]),
    ]
    image = encoded(np.full((80, 100), 7, np.uint8))
    dataset = read_dataset(
        export({"a.json": {"shapes": shapes, "imagePath": "a.png", "imageData": image}})
    )
    others = [("ball", 45, 45, 55, 55), ("dog", 0, 0, 9, 9), ("blot", 60, 5, 64, 8)]
    assert listed(dataset) == {"a.png": CAT + others}
    assert dataset[0].ignore.tolist() == [[90, 70, 99, 79]]
    assert kinds(dataset) == ["keypoint"]
    assert (dataset[0].read().pixels == 7).all()


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="cat" xtl="10" ytl="20" xbr="40" ybr="60"/>',
        '<box label="cat" xtl="5" ytl="25" xbr="45" ybr="55" rotation="90"/>',
        '<polygon label="cat" points="10,20;40,20;20,60"/>',
        '<ellipse label="cat" cx="25" cy="40" rx="20" ry="15" rotation="90"/>',
        '<mask label="cat" rle="0, 30, 1169, 1" left="10" top="20" width="30" height="40"/>',
    ],
)
def test_cvat_shapes(export, listed, shape):
    assert listed(read_dataset(export({"annotations.xml": cvat(shape)}))) == {"a.jpg": CAT}


def test_cvat_tracks_label_their_frames(export, listed):
    box = '<box frame="{}" outside="{}" xtl="10" ytl="20" xbr="40" ybr="60"/>'
    boxes = box.format(3, 0) + box.format(4, 1)
    track = f'<annotations><track label="cat">{boxes}</track></annotations>'
    root = export({"annotations.xml": track, "images/frame_000003.PNG": SIZE})
    assert listed(read_dataset(root)) == {"frame_000003.PNG": CAT}


VERTICES = [{"x": 10, "y": 25}, {"x": 40, "y": 25}]
# A cubic reaches three quarters of the way to two level handles.
LOW = 25 + 50 * 4 / 3
ARCH = [
    VERTICES[0]
    | {"isBezier": True, "controlPoint1": VERTICES[0], "controlPoint2": {"x": 10, "y": LOW}},
    VERTICES[1]
    | {"isBezier": True, "controlPoint1": {"x": 40, "y": LOW}, "controlPoint2": VERTICES[1]},
]


def bitmask():
    rgba = np.zeros((80, 100, 4), np.uint8)
    rgba[20:60, 10:40, 3] = 255
    return "data:image/png;base64," + encoded(rgba)


def brush():
    """The cat in rle-pack: a header, then for each run a set bit, the widest length and a byte."""
    rgba = np.zeros((80, 100, 4), np.uint8)
    rgba[20:60, 10:40] = 255
    runs = np.split(rgba.ravel(), np.flatnonzero(np.diff(rgba.ravel())) + 1)
    bits = f"{rgba.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += "".join(f"111{len(run) - 1:016b}{run[0]:08b}" for run in runs)
    return np.packbits([int(bit) for bit in bits]).tolist()


@pytest.mark.parametrize(
    "values",
    [
        [{"x": 10, "y": 25, "width": 30, "height": 50, "rectanglelabels": ["cat"]}],
        [{"x": 40, "y": 25, "width": 40, "height": 37.5, "rotation": 90, "labels": ["cat"]}],
        [{"x": 25, "y": 50, "radiusX": 15, "radiusY": 25, "ellipselabels": ["cat"]}],
        [{"points": [[10, 25], [40, 25], [20, 75]]}, {"labels": ["cat"]}],
        [{"rle": brush(), "brushlabels": ["cat"]}],
        [{"imageDataURL": bitmask(), "bitmasklabels": ["cat"]}],
        [{"vertices": [*VERTICES, {"x": 20, "y": 75}], "closed": True, "vectorlabels": ["cat"]}],
        [{"vertices": ARCH, "closed": True, "vectorlabels": ["cat"]}],
    ],
)
def test_label_studio_regions(export, listed, kinds, values):
    result = [{"id": "r", "original_width": 100, "original_height": 80, "value": v} for v in values]
    annotations = [{"result": [], "was_cancelled": True}, {"result": result}]
    tasks = [
        {"data": {"photo": "/data/upload/3/0a1b2c3d-a%20b.jpg"}, "annotations": annotations},
        {"data": {"photo": "/data/local-files/?d=pets/c.jpg"}, "annotations": []},
    ]
    dataset = read_dataset(export({"project.json": tasks, "a b.jpg": SIZE}))
    assert listed(dataset) == {"a b.jpg": CAT}
    assert kinds(dataset) == ["unlabelled image"]


def test_label_studio_json_min(export, listed):
    box = {"x": 10, "y": 25, "width": 30, "height": 50, "rectanglelabels": ["cat"]}
    box |= {"original_width": 100, "original_height": 80}
    root = export({"min.json": [{"image": "a.jpg", "id": 1, "annotation_id": 1, "label": [box]}]})
    assert listed(read_dataset(root)) == {"a.jpg": CAT}


def via(attributes, **shape):
    shape = shape or {"name": "rect", "x": 10, "y": 20, "width": 30, "height": 40}
    regions = [{"shape_attributes": shape, "region_attributes": attributes}]
    return {"a.jpg123": {"filename": "a.jpg", "regions": regions}}


@pytest.mark.parametrize(
    "labels",
    [
        via({"animal": "cat"}),
        via({"animal": {"cat": True, "dog": False}}),
        {"_via_settings": {}, "_via_img_metadata": via({"name": "Tom", "class": "cat"})},
        via({"a": "cat"}, name="ellipse", cx=25, cy=40, rx=20, ry=15, theta=np.pi / 2),
    ],
)
def test_via_regions(export, listed, labels):
    assert listed(read_dataset(export({"via.json": labels}))) == {"a.jpg": CAT}


def test_via_csv_with_an_unset_attribute(export, listed):
    shape = '{"name":"rect","x":10,"y":20,"width":30,"height":40}'.replace('"', '""')
    text = "#filename,region_shape_attributes,region_attributes\n"
    text += f'a.jpg,"{shape}","{{""name"":""cat"",""type"":undefined}}"\nb.jpg,{{}},{{}}\nTotal,,'
    assert listed(read_dataset(export({"via.csv": text}))) == {"a.jpg": CAT, "b.jpg": []}


def test_via_does_not_guess_between_unknown_attributes(export):
    with pytest.raises(InputError, match="attributes animal, mood"):
        read_dataset(export({"via.json": via({"animal": "cat", "mood": "calm"})}))


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,cat,10,20,40,60",
        "\ufeffPets, May\r\n\r\nImage;Label;X1;Y1;X2;Y2\r\na.jpg; cat ;10,0;20;40;60\r\n;;;;;",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,10,20,30,40,a.jpg",
        "file\tclass\tx (px)\ty (px)\twidth\theight\na.jpg\tcat\t10\t20\t30\t40\nTotal\t1",
        "image,label,x_center,y_center,w,h\na.jpg,cat,0.25,0.5,0.3,0.5",
        'ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,"0,1","0,4","0,25","0,75"',
        "image,label,x0,y0,x1,y1\na.jpg,cat,10,20,40,60",
        "a.jpg,10,20,40,60,cat",
    ],
)
def test_tables_as_people_save_them(export, listed, text):
    assert listed(read_dataset(export({"boxes.csv": text, "a.jpg": SIZE}))) == {"a.jpg": CAT}


def test_a_thousands_separator_is_read_only_where_the_table_shows_it(export, listed):
    heading = "image;label;xmin;ymin;xmax;ymax\n"
    dataset = read_dataset(export({"t.csv": heading + "a.jpg;cat;10,5;20;1.250;60"}))
    assert listed(dataset) == {"a.jpg": [("cat", 10.5, 20, 1250, 60)]}
    dataset = read_dataset(export({"t.csv": f"width;{heading}1.280;a.jpg;cat;10;20;1.250;60"}))
    assert listed(dataset) == {"a.jpg": [("cat", 10, 20, 1250, 60)]}
    with pytest.raises(InputError, match=r"1\.250 could be a decimal"):
        read_dataset(export({"t.csv": heading + "a.jpg;cat;10;20;1.250;60"}))


def feature(*boxes, **properties):
    rings = [[[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]] for x0, y0, x1, y1 in boxes]
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def test_qupath_cells_are_objects_and_the_region_around_them_is_not(export, listed, kinds):
    features = [
        feature((0, 0, 90, 70), objectType="annotation", classification={"name": "Tumor"}),
        feature(
            (10, 20, 40, 60), (20, 30, 30, 40), objectType="cell", classification={"name": "cat"}
        ),
        feature((1, 1, 5, 5), objectType="cell", classification={"names": ["a", "b"]}),
        feature((90, 70, 99, 79), classification={"name": "Ignore*"}),
    ]
    dataset = read_dataset(export({"a.geojson": features, "a.ome.tif": SIZE, "b.tif": SIZE}))
    assert listed(dataset) == {"a.ome.tif": [*CAT, ("a: b", 1, 1, 5, 5)]}
    assert dataset[0].objects.crops[0].area == 30 * 40 - 10 * 10
    assert len(dataset[0].ignore) == 1
    assert kinds(dataset) == ["skipped shape", "unlabelled image"]


def test_imagej_rois_in_a_zip_or_loose(export, listed, kinds):
    bounds = {"left": 10, "top": 20, "right": 40, "bottom": 60}
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="o", **bounds),
        ImagejRoi(roitype=ROI_TYPE.LINE, name="l"),
    ]
    root = export({"zips/a.jpg": SIZE, "zips/b.jpg": SIZE, "loose/a.jpg": SIZE})
    roiwrite(root / "zips/a_rois.zip", rois)
    for roi in rois:
        roi.tofile(root / f"loose/{roi.name}.roi")
    for folder in ("zips", "loose"):
        dataset = read_dataset(root / folder)
        assert listed(dataset) == {"a.jpg": [("object", 10, 20, 40, 60)]}
        assert kinds(dataset).count("shape without an area") == 1


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.png", "a_masks.png"),
        ("a.png", "a_cp_masks.png"),
        ("a_img.png", "a_masks.png"),
        ("train/images/a.png", "train/masks/a.tif"),
        ("images/train/a.png", "masks/train/a.png"),
        ("img7.tif", "mask7.tif"),
    ],
)
def test_instance_label_images_find_their_images(export, listed, image, mask):
    labels = np.zeros((80, 100), np.uint16)
    labels[20:60, 10:40], labels[0, 0] = 300, 40_000
    root = export({image: SIZE, mask: labels})
    dataset = read_dataset(root)
    assert dataset[0].path == root / image
    assert list(listed(dataset).values()) == [[("object", 10, 20, 40, 60), ("object", 0, 0, 1, 1)]]
    assert not dataset.problems


def test_each_patch_of_a_binary_mask_is_an_object(export, kinds):
    labels = np.zeros((80, 100), np.uint8)
    labels[:5, :5] = labels[9:20, 9:20] = 255
    dataset = read_dataset(export({"a.png": SIZE, "a_mask.png": labels}))
    assert (len(dataset[0].objects), kinds(dataset)) == (2, ["binary mask"])


def test_a_stack_of_label_images_is_refused(export):
    root = export({"a.png": SIZE})
    tifffile.imwrite(root / "a_masks.tif", np.ones((5, 80, 100), np.uint8))
    with pytest.raises(InputError, match=r"a_masks\.tif.*5 planes"):
        read_dataset(root)


def test_class_maps_have_void_pixels_and_refuse_unknown_values(export):
    values = np.array([[0, 1, 255]], np.uint8)
    files = {"images/a.jpg": (3, 1), "images/b.jpg": (3, 1), "classes.txt": "sky\nsea\n"}
    files |= {"labels/a.png": values, "labels/b.png": values + 1, "train.txt": "a", "val.txt": "b"}
    root = export(files)
    assert read_dataset(root / "train.txt")[0].read_classes().tolist() == [[0, 1, VOID]]
    assert read_dataset(root / "labels").classes == read_dataset(root / "classes.txt").classes
    with pytest.raises(InputError, match=r"b\.png: holds the value 2"):
        read_dataset(root).for_testing()[0].read_classes()
    with pytest.raises(InputError, match=r"classes\.txt: must name each class once"):
        read_dataset(export({"classes.txt": ""}))


@pytest.mark.parametrize("track", ["0", "1", "17"])
@pytest.mark.parametrize("row", [ROW.strip(), "0 .1 .25 .4 .25 .4 .75 .1 .75"])
def test_a_whole_number_after_a_yolo_row_is_a_track(export, listed, row, track):
    dataset = read_dataset(export({"a.txt": f"{row} {track}", "Classes.TXT": "cat", "a.jpg": SIZE}))
    assert (listed(dataset), dataset[0].objects.confidence.tolist()) == ({"a.jpg": CAT}, [1])


@pytest.mark.parametrize("source", ["", "labels", "labels/a/b", "labels/a/b/a.txt", "list.txt"])
def test_yolo_keypoints_are_known_from_any_part_of_the_export(export, listed, source):
    files = {"data.yaml": "names: [cat]\nkpt_shape: [2, 2]", "labels/classes.txt": "cat"}
    files |= {"labels/a/b/a.txt": ROW.strip() + " .2 .3 .3 .6", "images/a/b/a.jpg": SIZE}
    root = export(files | {"list.txt": "images/a/b/a.jpg"})
    assert listed(read_dataset(root / source)) == {"a.jpg": CAT}


def test_a_voc_list_for_one_class_has_a_second_column(export, listed, kinds):
    files = {"Annotations/a.xml": voc(), "Annotations/b 1.xml": voc("b 1.jpg")}
    files |= {"JPEGImages/a.jpg": SIZE, "JPEGImages/b 1.jpg": SIZE}
    root = export(files | {"ImageSets/Main/cat_val.txt": "a  1\nb 1 -1\nc  0\n"})
    dataset = read_dataset(root / "ImageSets/Main/cat_val.txt")
    assert (listed(dataset), kinds(dataset)) == (
        {"a.jpg": CAT, "b 1.jpg": CAT},
        ["unlabelled image"],
    )


def test_cvats_rotation_is_read_from_its_coco_and_voc(export, coco, listed):
    box = "<bndbox><xmin>5</xmin><xmax>45</xmax><ymin>25</ymin><ymax>55</ymax></bndbox>"
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    labels = coco([(5, 25, 40, 30)], attributes={"occluded": False, "rotation": 90.0})
    root = export({"l.json": labels, "a.xml": voc(inside=turn).replace(BNDBOX, box)})
    for name in ("l.json", "a.xml"):
        assert list(listed(read_dataset(root / name)).values()) == [CAT]


def test_the_xml_of_mits_labelme_has_polygons(export, listed):
    ring = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in [(10, 20), (40, 20), (18, 60)])
    cat = voc().replace(BNDBOX, f"<polygon><username/>{ring}</polygon>")
    gone = f"<object><name>dog</name><deleted>1</deleted>{BNDBOX}</object></annotation>"
    root = export({"a.xml": cat.replace("</annotation>", gone), "a.jpg": SIZE})
    assert listed(read_dataset(root)) == {"a.jpg": CAT}


def test_coco_boxes_may_be_fractions(export, coco, listed):
    root = export({"l.json": coco([(0.1, 0.25, 0.3, 0.5)]), "a.jpg": SIZE})
    assert listed(read_dataset(root)) == {"a.jpg": CAT}


def test_a_coco_list_of_images_does_not_make_them_negatives(export, coco, listed, kinds):
    unlabelled = {key: value for key, value in coco(name="b.jpg").items() if key != "annotations"}
    root = export({"l.json": coco(), "info.json": unlabelled, "a.jpg": SIZE, "b.jpg": SIZE})
    dataset = read_dataset(root)
    assert (listed(dataset), kinds(dataset)) == ({"a.jpg": CAT}, ["unlabelled image"])


def test_cvat_shapes_of_one_group_and_label_are_one_object(export, listed):
    shapes = (
        '<polygon label="cat" group_id="3" points="10,20;20,20;20,30;10,30"/>'
        '<box label="dog" group_id="3" xtl="1" ytl="1" xbr="2" ybr="2"/>'
        '<mask label="cat" group_id="3" rle="0, 4" left="38" top="58" width="2" height="2"/>'
        '<box label="cat" group_id="3" xtl="10" ytl="20" xbr="40" ybr="60"/>'
        '<box label="dog" group_id="0" xtl="3" ytl="3" xbr="4" ybr="4"/>'
        '<box label="dog" group_id="0" xtl="5" ytl="5" xbr="6" ybr="6"/><tag label="indoors"/>'
    )
    dataset = read_dataset(export({"annotations.xml": cvat(shapes), "a.jpg": SIZE}))
    assert listed(dataset)["a.jpg"] == CAT + [("dog", n, n, n + 1, n + 1) for n in (1, 3, 5)]
    assert dataset[0].objects.crops[0].area == 100 + 4
    assert not dataset.problems and not len(dataset[0].ignore)


def test_x_anylabelings_quadrilateral_is_a_polygon(export, listed):
    points = [[10, 20], [40, 22], [38, 60], [12, 55]]
    shapes = [{"label": "cat", "shape_type": "quadrilateral", "points": points}]
    assert listed(read_dataset(export({"a.json": {"shapes": shapes}, "a.jpg": SIZE}))) == {
        "a.jpg": CAT
    }


def region(name="cat", **extra):
    value = {"x": 10, "y": 25, "width": 30, "height": 50, "rectanglelabels": [name]}
    return {"original_width": 100, "original_height": 80, "value": value, **extra}


@pytest.mark.parametrize(
    ("data", "places"),
    [
        ({"l": "a.jpg", "hint": "c.jpg", "r": "b.jpg"}, [{"to_name": "l"}, {"to_name": "r"}]),
        ({"pages": ["a.jpg", "b.jpg"]}, [{"to_name": "im", "item_index": i} for i in (0, 1)]),
    ],
)
def test_label_studio_regions_go_to_their_own_image(export, listed, data, places):
    result = [region("dog", **places[1]), region("cat", **places[0])]
    result += [{"type": "choices", "to_name": "note", "value": {"choices": ["sharp"]}}]
    found = listed(
        read_dataset(export({"l.json": [{"data": data, "annotations": [{"result": result}]}]}))
    )
    assert found == {"a.jpg": CAT, "b.jpg": [("dog", 10, 20, 40, 60)]}


def test_label_studio_images_that_cannot_be_told_apart_are_refused(export):
    result = [region(to_name="first"), region(to_name="second")]
    task = {"data": {"l": "a.jpg", "r": "b.jpg"}, "annotations": [{"result": result}]}
    with pytest.raises(InputError, match=r"l\.json.*images l, r"):
        read_dataset(export({"l.json": [task]}))


def test_json_min_repeats_regions_and_tasks(export, listed, kinds):
    box = {
        "x": 10,
        "y": 25,
        "width": 30,
        "height": 50,
        "original_width": 100,
        "original_height": 80,
    }
    first = {"image": "a.jpg", "id": 1, "annotation_id": 1, "rect": [box]}
    first |= {"mood": [box | {"choices": ["calm"]}], "label": [box | {"labels": ["cat"]}]}
    second = {"image": "a.jpg", "id": 1, "annotation_id": 2, "rect": [box | {"x": 11}]}
    dataset = read_dataset(export({"min.json": [first, second], "a.jpg": SIZE}))
    assert (listed(dataset), kinds(dataset)) == ({"a.jpg": CAT}, ["several annotations"])


@pytest.mark.parametrize(
    ("url", "image"),
    [
        ("/data/upload/1/0a1b2c3d-my_cat_1.jpg", "my cat (1).jpg"),
        ("/data/local-files/?d=pets%2Fa+b.jpg", "pets/a+b.jpg"),
        ("/tasks/1/presign/?fileuri=czM6Ly9iL2EuanBn", "a.jpg"),
        ("cat #1.jpg", "cat #1.jpg"),
    ],
)
def test_label_studio_addresses_find_their_image(export, url, image):
    task = {"data": {"image": url}, "annotations": [{"result": [region()]}]}
    root = export({"l.json": [task], image: SIZE})
    assert read_dataset(root)[0].path == root / image


def test_via_options_are_named_as_in_the_project(export):
    def classes(value):
        options = {"1": "cat", "dog": "any barking animal"}
        attributes = {"region": {"class": {"type": "dropdown", "options": options}}}
        project = {"_via_img_metadata": via({"class": value}), "_via_attributes": attributes}
        return read_dataset(export({"via.json": project})).classes

    assert [classes(value) for value in ("1", {"1": True}, "dog")] == [("cat",), ("cat",), ("dog",)]


def test_qupaths_starred_classes_tiles_and_planes(export, listed, kinds):
    features = [
        feature((10, 20, 40, 60), objectType="annotation", classification={"name": "cat"}),
        feature((50, 5, 70, 9), objectType="annotation", classification={"name": "Fold*"}),
        feature((0, 0, 99, 79), objectType="tmaCore", classification={"name": "cat"}),
    ]
    features[1]["geometry"]["plane"] = {"c": -1, "z": 3, "t": 0}
    dataset = read_dataset(export({"a.geojson": features, "a.jpg": SIZE}))
    assert (listed(dataset), dataset[0].ignore.tolist()) == ({"a.jpg": CAT}, [[50, 5, 70, 9]])
    assert kinds(dataset) == ["several slices", "skipped shape"]


def test_an_imagej_spline_is_its_curve(export):
    roi = ImagejRoi.frompoints([[30.0, 20.0], [70.0, 20.0], [70.0, 60.0], [30.0, 60.0]])
    roi.roitype, roi.options = ROI_TYPE.POLYGON, roi.options | ROI_OPTIONS.SPLINE_FIT
    found = read_dataset(export({"a.roi": roi.tobytes(), "a.jpg": SIZE}))[0].objects
    assert found.xyxy.round(2).tolist() == [[22.5, 12.5, 77.5, 67.5]]


def test_groups_changed_in_imagej_decide_the_class(export):
    root = export({"a.jpg": SIZE, "b.jpg": SIZE})
    found = Detections(np.array([[1.0, 1, 9, 9]]), np.zeros(1, int), np.ones(1), ("r", "w"), SIZE)
    with open_writer(root, images := find_images([root]), found.classes, format="imagej") as write:
        write(images[0], found)
    (moved,) = roiread(root / "a.zip")
    moved.group = 2
    drawn = ImagejRoi(roitype=ROI_TYPE.RECT, name="new", right=5, bottom=5, group=1)
    roiwrite(root / "a.zip", [moved, drawn], mode="w")
    roiwrite(root / "b.zip", [drawn])
    assert [s.objects.class_name for s in read_dataset(root)] == [["w", "r"], ["r"]]


def test_without_a_list_a_group_is_the_class_that_is_mostly_in_it(export):
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, name=str(i), right=5 + i, bottom=5, group=group)
        for i, group in enumerate([1, 1, 2, 2, 2])
    ]
    for roi, name in zip(rois, "rrrw", strict=False):
        roi.props = f'class: "{name}"\nconfidence: 0.9\n'
    roiwrite((root := export({"a.jpg": SIZE})) / "a.zip", rois)
    assert read_dataset(root)[0].objects.class_name == list("rrwww")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_label_image_whose_numbers_wrapped_is_left_out(export, kinds, dtype):
    labels = np.zeros((80, 100), np.uint16)
    labels[:40:2, :40:2] = np.arange(1, 401).reshape(20, 20)
    dataset = read_dataset(export({"a.png": SIZE, "a_masks.png": labels.astype(dtype)}))
    if dtype is np.uint16:
        assert (len(dataset[0].objects), kinds(dataset)) == (400, [])
    else:
        with pytest.raises(InputError, match=r"a_masks\.png has 399 patches.*16 bits"):
            dataset[0].read()


def test_label_images_that_do_not_number_objects_are_left_out(export):
    classes, inverted = np.zeros((80, 100), np.uint8), np.full((80, 100), 255, np.uint8)
    classes[5, ::4], classes[9, ::4], inverted[20:60, 10:40] = 1, 2, 0
    files = {"a_masks.png": classes, "b_masks.png": inverted, "a_cp_outlines.txt": "1,2,3,4,5,6"}
    first, second = read_dataset(export(files | {"a.png": SIZE, "b.png": SIZE})).problems
    assert "a map of classes" in first.detail and "the background must be 0" in second.detail


def test_voc_objects_may_be_nested_and_have_several_boxes(export, listed):
    text = voc(inside=BNDBOX.replace("10", "30")).replace("<object>", "<objects><object>")
    root = export({"a.xml": text.replace("</object>", "</object></objects>"), "a.jpg": SIZE})
    assert listed(read_dataset(root)) == {"a.jpg": [("cat", 30, 20, 40, 60), *CAT]}


def test_a_table_retyped_in_a_spreadsheet(export, listed):
    rows = "a\xa0b.jpg,1.0,\uff11\uff10\uff0e5,20,40,60\na\xa0b.jpg,\uff11,1,2,3,4"
    root = export({"t.csv": "image,label,x0,y0,x1,y1\n" + rows, "a b.jpg": SIZE})
    assert listed(read_dataset(root)) == {"a b.jpg": [("1", 10.5, 20, 40, 60), ("1", 1, 2, 3, 4)]}


def test_vocs_wide_void_is_ignored_and_its_image_sets_are_splits(export, listed):
    labels = np.zeros((80, 100), np.uint8)
    labels[17:63, 7:43] = labels[10:40, 60:90] = 255
    labels[20:60, 10:40] = 1
    files = {"SegmentationObject/a.png": labels, "JPEGImages/a.jpg": SIZE}
    (sample,) = read_dataset(export(files | {"ImageSets/Segmentation/val.txt": "a"}))
    assert sample.objects.xyxy.tolist() == [[10, 20, 40, 60]]
    assert (sample.ignore.tolist(), sample.split) == ([[60, 10, 90, 40]], "val")


def test_a_folder_with_two_sets_of_labels_lists_them(export, coco):
    root = export({"l.json": coco(), "a.xml": voc(), "b.xml": voc("b.jpg")})
    with pytest.raises(InputError, match=r"\*\.xml' \(Pascal VOC\), .*l\.json' \(COCO\)"):
        read_dataset(root)
    assert len(read_dataset(root / "*.xml")) == 2


def test_detections_beside_the_labels_are_not_trained_on(export, coco):
    with pytest.raises(InputError, match="more than one set"):
        read_dataset(export({"l.json": coco(), "found.json": coco(name="b.jpg", score=0.7)}))


def test_two_versions_of_one_label_file_are_not_merged(export, coco):
    with pytest.raises(InputError, match=r"new\.json' \(COCO\), .*old\.json"):
        read_dataset(export({"old.json": coco(), "new.json": coco()}))


def test_one_broken_file_among_many_is_named(export):
    with pytest.raises(InputError, match=r"b\.xml: cannot be read as XML"):
        read_dataset(export({"a.xml": voc(), "b.xml": voc()[:-9]}))
