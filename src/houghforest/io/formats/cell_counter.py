"""The marker files of ImageJ's Cell Counter: dots, in one file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from houghforest.io.builder import Builder


def read(builder: Builder, file: Path, root: Element) -> None:
    """Adds the image of one file. A counter's name is the class of its markers."""
    named = root.findtext("Image_Properties/Image_Filename") or ""
    sheet = builder.own_sheet([file.stem.removeprefix("CellCounter_"), named], file)
    for counter in root.iterfind("Marker_Data/Marker_Type"):
        name = counter.findtext("Name") or f"Type {counter.findtext('Type')}"
        for marker in counter.iterfind("Marker"):
            with sheet.reading(f"a marker of {name}"):
                sheet.add_dots(name, [float(marker.findtext(f"Marker{axis}", "")) for axis in "XY"])
    sheet.note_planes({plane.text for plane in root.iter("MarkerZ")})
