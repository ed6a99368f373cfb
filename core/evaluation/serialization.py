"""What a cluster's worker is sent, and what it does with it."""

import contextlib
import functools
import inspect
import io
from collections.abc import Iterable, Sequence
from typing import Any

import torch
lazy import cloudpickle

from ..compute import device as devices
from ..compute.cpu import keep_freed_memory
from ..compute.progress import Progress, silent
from ..data.pixels import Shape, from_bytes, to_bytes
from ..data.sets import ImageSet, Sample
from ..data.tasks import TASKS
from ..defenses import assemble, known_defenses
from ..defenses.plugins import Plugin
from ..errors import InputError
from ..pipeline.batch import Batch, Images
from ..pipeline.case import Case, CaseSpec
from ..pipeline.setup import Setup
from ..settings.user_code import is_user_code
from ..storage import cache
from ..storage.files import write_file
from .rows import Row
from .work_unit import measure_rows


def _pack(value: object, user_code: Iterable[object] = ()) -> bytes:
    file = io.BytesIO()
    # Workers may lack a loose file, or have imported an older version of it.
    for each in filter(is_user_code, user_code):
        cloudpickle.register_pickle_by_value(inspect.getmodule(each))
    torch.save(value, file, pickle_module=cloudpickle)
    return file.getvalue()


def _unpack(packed: bytes) -> Any:
    """Unpickle what this run's own driver has sent. Dask trusts its clients with code anyway."""
    try:
        return torch.load(io.BytesIO(packed), "cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot import your model or defense ({error}). Install it there."
        ) from error


def pack_batch(batch: Batch) -> bytes:
    pixels = to_bytes(batch.clean.pixels).cpu()
    return _pack((list(batch.names), pixels, batch.given_labels, batch.split))


def pack_setup(setup: Setup, cases: Sequence[Case], progress: Progress) -> bytes:
    """Networks, and what defenses have learned: other devices would learn it differently."""
    learned: dict[tuple[str, object], bytes] = {}
    for chain in dict.fromkeys(case.defense for case in cases):
        for stage in assemble(chain, setup, progress).stages:
            paths = {each: cache.entry_path(*each) for each in stage.stored if each not in learned}
            learned |= {each: path.read_bytes() for each, path in paths.items() if path.exists()}
    methods = dict.fromkeys([*(case.attack, *case.defense) for case in cases])
    own = setup.classifier.unrestricted
    networks = {own, *(setup.attacked_network(case, progress).unrestricted for case in cases)}
    # A worker may be unable to download a task's images.
    is_built_in = setup.train_data is None and own.classes.task not in TASKS
    needs_images = not is_built_in and any(method.learns for method in methods)
    options = setup.setup_options() | {
        "model": own,
        "surrogate": next(iter(networks - {own}), None),
        "train_data": _in_memory(setup.training.sample) if needs_images else None,
        "store": setup.store,
    }
    used = [each for each in methods if isinstance(each, Plugin)]
    plugins = {each.name: (each, each.source, each.probe(setup.shape).cpu()) for each in used}
    user_code: list[object] = [type(each).function for each in used]
    user_code += {type(part) for network in networks for part in network.modules()}
    return _pack((options, setup.original, learned, list(plugins.values())), user_code)


def _in_memory(images: ImageSet) -> ImageSet:
    def contents(sample: Sample) -> bytes:
        with contextlib.suppress(InputError):
            return sample.read()
        return b""

    samples = [
        Sample(each.name, functools.partial(bytes, contents(each))) for each in images.samples
    ]
    return ImageSet(images.source, samples)


def _register(settings: Plugin, source: str, expected: torch.Tensor) -> None:
    kind = known_defenses()[settings.name] = type(settings)
    kind.source = source
    if isinstance(kind.function, torch.nn.Module):
        kind.function.to(devices.device())
    _, channels, height, width = expected.shape
    if (settings.probe((channels, height, width)).cpu() - expected).abs().mean() > 1e-3:
        raise InputError(f"A worker has another version of {kind.name}. Update and restart it.")


def _unpack_setup(packed: bytes) -> Setup:
    options, original, learned, plugins = _unpack(packed)
    for settings, source, expected in plugins:
        _register(settings, source, expected)
    for (kind, key), content in learned.items():
        with contextlib.suppress(InputError):  # With no cache, the worker has to learn it.
            write_file(cache.entry_path(kind, key), content)
    for network in filter(None, (options["model"], options["surrogate"], original)):
        network.to(devices.device())
    keep_freed_memory()
    setup = Setup(**options)
    vars(setup)["original"] = original
    return setup


def batch_size(_: object, shape: Shape) -> int:
    return devices.batch_size(shape)


def run_unit(holder: Any, packed_batch: bytes, specs: Sequence[Sequence[str]]) -> list[list[Row]]:
    """The first unit on each worker unpacks the Setup that `holder` has brought."""
    with holder.lock:
        if holder.packed:
            holder.unpacked, holder.packed = _unpack_setup(holder.packed), None
    names, pixels, labels, split = _unpack(packed_batch)
    batch = Batch(names, Images(from_bytes(pixels).to(devices.device())), labels, split)
    cases = {spec: spec.parse(holder.unpacked.shape) for spec in map(CaseSpec._make, specs)}
    return list(measure_rows(holder.unpacked, batch, cases, silent))
