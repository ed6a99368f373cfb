"""Programs from `torch.export.save`. Only their weights and torch's own operators are loaded."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from ..compute.device import device
from ..data.files import regular_file
from ..errors import InputError, one_line
from .outputs import joined

_DATA = re.compile(
    r"archive_format|archive_version|byteorder|\.data/\w+|data/(weights/weight|constants/tensor)_\d+"
)
_TABLES = re.compile(r"models/model\.json|data/\w+/model_(weights|constants)_config\.json")
_OPERATOR = (
    r"torch\.ops\.aten\.(?!from_file|save)\w+\.\w+|torch\.sym_\w+|math\.(ceil|floor|trunc)"
    r"|torch\.ops\.higher_order\.(cond|wrap_with_set_grad_enabled|wrap_with_autocast)"
    r"|_operator\.(getitem|add|sub|mul|mod|pow|neg|floordiv|truediv|eq|ne|lt|le|gt|ge|and_|or_)"
)
_SIZE = (
    r"(Symbol\('\w+'(, \w+=(True|False))*\)|[(), \d-]|(Integer|Rational|Add|Mul|Pow|Max|Min|Mod"
    r"|PythonMod|FloorDiv|CeilDiv|CleanDiv|Equality|Unequality|(Strict)?(Greater|Less)Than)\()*"
)
# Torch turns these fields into Python and runs it, or imports what they name.
_ALLOWED = {
    "target|as_operator": _OPERATOR,
    "expr_str": _SIZE,
    r"(\w+_)?names?|fqn": r"[\w./-]*",
    "in_spec": r'([\[\]{}, :"1]|type|context|null|children_spec|builtins\.(tuple|dict))*',
    "out_spec": r"(?s)(?!.*(__enum__|defaultdict|\\u)).*",
}


class ExportedNetwork(nn.Module):
    """`shape` is one image's. A program that takes only one size of batch is given that size."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        names = program.graph_signature.user_inputs
        examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        if len(names) != 1 or getattr(examples[0], "ndim", 0) != 4:
            raise InputError("it must take one batch of images, shaped [N, C, H, W].")
        batch, *sides = examples[0].shape
        self.batch = batch if isinstance(batch, int) else None
        self.shape = tuple(side if isinstance(side, int) else side.node.hint for side in sides)
        self.program = program.module(check_guards=False)
        vars(self.program)["validate_inputs"] = False  # They would refuse a batch of one.

    def forward(self, images: Tensor) -> Any:
        if self.batch is None:
            return self.program(images)
        filled = torch.cat([images, images[:1].expand(-len(images) % self.batch, -1, -1, -1)])
        return joined([self.program(each) for each in filled.split(self.batch)], len(images))

    def train(self, mode: bool = True) -> Self:
        return self  # Its mode was fixed when it was exported.


def load_exported(path: Path) -> ExportedNetwork:
    file = regular_file(path)
    try:
        return ExportedNetwork(
            move_to_device_pass(torch.export.load(_without_code(file)), device())
        )
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path.name} is damaged, or is not from torch.export.save in torch 2.9 or later "
            f"({one_line(error)})."
        ) from error


def _without_code(path: Path) -> io.BytesIO:
    """A copy with no pickle and no compiled library, which `torch.export.load` would both run."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(copy, "w") as kept:
        if sum(each.file_size for each in given.infolist()) > 100 * path.stat().st_size:
            raise InputError("it unpacks to over 100 times its size.")
        for member in given.namelist():
            name = member.partition("/")[2]
            if _DATA.fullmatch(name):
                kept.writestr(f"model/{name}", given.read(member))
            elif _TABLES.fullmatch(name):
                table = json.loads(given.read(member), object_hook=_vetted)
                kept.writestr(f"model/{name}", json.dumps(table))
        kept.getinfo("model/data/weights/model_weights_config.json")
        kept.writestr("model/data/sample_inputs/model.pt", b"")
    copy.seek(0)
    return copy


def _vetted(record: dict[str, Any]) -> dict[str, Any]:
    if record.get("use_pickle"):
        raise InputError("it holds Python objects, and loading those would run code.")
    for key, value in record.items():
        patterns = [each for keys, each in _ALLOWED.items() if re.fullmatch(keys, key)]
        for text in value if isinstance(value, list) else [value]:
            if patterns and isinstance(text, str) and not re.fullmatch(patterns[0], text):
                raise InputError(f"it holds more than torch's own operators: {text[:80]}")
    if record.keys() == {"type", "index"}:  # It may have been exported on a GPU.
        return {"type": "cpu", "index": None}
    return record | {"guards_code": []} if "guards_code" in record else record
