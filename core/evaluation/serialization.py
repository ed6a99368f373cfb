"""What a cluster's worker is sent, and what it does with it."""

import contextlib
import dataclasses
import functools
import inspect
import io
from collections.abc import Iterable, Sequence
from typing import Any

import torch
lazy import cloudpickle

from ..attacks import parse_attack
from ..compute import device as devices
from ..compute.progress import Progress, silent
from ..data.pixels import Shape, from_bytes, to_bytes
from ..data.sets import ImageSet, Sample
from ..defenses import assemble, known_defenses, parse_defense, plugins_in
from ..defenses.plugins import Plugin
from ..errors import InputError
from ..pipeline.batch import Batch
from ..pipeline.measurement import Measurer, Row
from ..storage import cache
from .plan import Case, Plan
from .stream import Chunk

_OURS = ("core.", "defenselab.", "torch.")


def _pack(value: object, own_code: Iterable[object] = ()) -> bytes:

    file = io.BytesIO()
    for module in map(inspect.getmodule, own_code):
        # Workers may lack a loose file, or have imported an older version of it.
        path = getattr(module, "__file__", None) or ""
        if module and path and "-packages" not in path and not module.__name__.startswith(_OURS):
            cloudpickle.register_pickle_by_value(module)
    torch.save(value, file, pickle_module=cloudpickle)
    return file.getvalue()


def _unpack(packed: bytes) -> Any:
    """Only for what this run's own driver has sent: Dask trusts its clients with code anyway."""
    try:
        return torch.load(io.BytesIO(packed), "cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot import your model or defense ({error}). Install it there."
        ) from error


def pack_chunk(chunk: Chunk) -> bytes:
    return _pack((list(chunk.names), to_bytes(chunk.batch.images).cpu(), chunk.given_labels))


def pack_setup(measurer: Measurer, cases: Sequence[Case], progress: Progress) -> bytes:
    """Networks, and what defenses have learned: other devices would learn it differently."""
    setup, plan = measurer.setup, measurer.plan
    learned: dict[object, cache.Entry | None] = {}
    measurer.progress, learns = progress, False
    for spec in dict.fromkeys(case.defense for case in cases):
        for stage in assemble(parse_defense(spec, measurer.shape), setup).stages:
            learned |= {entry: cache.load(*entry) for entry in stage.stored if entry not in learned}
            learns |= stage.settings.learns
    learns |= any(parse_attack(case.attack).learns for case in cases)
    networks = [measurer.attacker(c.attack, c.threat).network().unrestricted for c in cases]
    own = setup.classifier.unrestricted
    options = {field.name: getattr(plan, field.name) for field in dataclasses.fields(plan)} | {
        "data": "",
        "model": own,
        "surrogate": next((each for each in networks if each is not own), None),
        "train_data": _in_memory(setup.training.sample) if learns and plan.train_data else None,
    }
    state = (setup.original, setup.classifier.restricted_to, setup.is_private)
    used = plugins_in(dict.fromkeys(case.defense for case in cases))
    plugins = {each.name: (each, each.source, each.probe(measurer.shape).cpu()) for each in used}
    own_code: list[object] = [type(each).function for each in used]
    own_code += {type(part) for network in {own, *networks} for part in network.modules()}
    return _pack((options, state, learned, list(plugins.values())), own_code)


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


def _set_up(packed: bytes) -> Measurer:
    options, (original, among, is_private), learned, plugins = _unpack(packed)
    for settings, source, expected in plugins:
        _register(settings, source, expected)
    for (kind, key), entry in learned.items():
        if entry is not None:
            cache.store(kind, key, entry)
    for network in filter(None, (options["model"], options["surrogate"], original)):
        network.to(devices.device())
    measurer = Measurer(Plan(**options), options["model"].restricted(among), is_private)
    vars(measurer.setup)["original"] = original
    return measurer


def batch_size(_: object, shape: Shape) -> int:
    return devices.batch_size(shape)


def measure(holder: Any, packed_chunk: bytes, cases: Sequence[Sequence[str]]) -> list[list[Row]]:
    """A unit of work. The first on each worker unpacks the set-up that `holder` has brought."""
    with holder.lock:
        if holder.packed:
            holder.measurer, holder.packed = _set_up(holder.packed), None
    measurer: Measurer = holder.measurer
    names, images, labels = _unpack(packed_chunk)
    batch = Batch(from_bytes(images).to(devices.device()))
    chunk = Chunk(names, batch, labels, measurer.setup.classifier)
    return list(measurer.rows(chunk, [Case(*case) for case in cases], silent))
