"""What people call the columns of a table of images, in order of preference."""

import re
from collections.abc import Sequence

from ...errors import InputError

FILE = (
    *("file", "filename", "image", "path", "filepath", "imagepath", "imagefile", "imagename"),
    *("img", "imgpath", "imgname", "fname", "imageid", "imgid", "id", "name"),
)
LABEL = (
    *(
        "truelabel",
        "trueclass",
        "groundtruth",
        "gtlabel",
        "label",
        "class",
        "gt",
        "finelabel",
        "labels",
    ),
    *("wnid", "synset", "classname", "labelname", "category", "categoryname"),
    *("classid", "classidx", "classindex", "labelid", "labelidx", "labelindex", "categoryid"),
    *("target", "targets", "cls", "y", "predictionstring"),
)
CLASS_NAME = ("classname", "labelname", "categoryname", "class", "category")
SPLIT = (
    *("split", "partition", "usage", "phase", "subset", "set", "dataset", "stage", "mode"),
    *("istest", "isvalid", "isval", "istrain", "istraining", "istrainingimage"),
)


def find_column(table: str, headers: Sequence[str], names: Sequence[str]) -> int | None:
    """The position of the first of `names` among the headers, in any case and spacing."""
    plain = [re.sub(r"[\W_]", "", header.casefold()) for header in headers]
    found = next((name for name in names if name in plain), None)
    if found and plain.count(found) > 1:
        raise InputError(f"{table}: has two columns named '{found}'. Rename one.")
    return plain.index(found) if found else None
