"""What every defense is made of: settings that build a stage, and a chain of stages."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, overload

import torch
from torch import Tensor, nn

from ..compute.device import batch_size, device
from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.pixels import Shape, check_batch, image_generators, straight_through
from ..errors import InputError
from ..settings.parameters import Settings
from ..storage.digest import digest, generator
lazy from ..pipeline.setup import Setup


class SharedWork:
    """Steps that several settings of a defense have in common on one batch, each done once."""

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[Any, float]] = {}
        self.seconds_saved = 0.0

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._results:
            self.seconds_saved += self._results[key][1]
        else:
            start = time.perf_counter()
            self._results[key] = (compute(), time.perf_counter() - start)
        result: T = self._results[key][0]
        return result


@dataclass(frozen=True)
class DefenseContext:
    """What a stage gets besides its images."""

    generators: Sequence[torch.Generator] = ()  # One an image, if the stage is random.
    shared: SharedWork = field(default_factory=SharedWork)
    progress: Progress = silent
    keep_patches: bool = False


@dataclass(frozen=True)
class Reconstruction:
    """`patches` is a patch defense's output before averaging: [rows, columns, values] an image."""

    images: Tensor
    patches: Sequence[Tensor] | None = None


class Stage:
    """One defense, ready to run. Subclass it only for a defense that learns something."""

    key = ""  # A digest of what it learned from.
    stored: Sequence[tuple[str, Hashable]] = ()  # The kind and key of each cache entry it learned.

    def __init__(self, settings: DefenseSettings, setup: Setup) -> None:
        self.settings = settings
        self.learned_from = setup.training if settings.learns else None

    def check_channels(self, images: Tensor) -> None:
        learned = self.learned_from and self.learned_from.framing.shape[0]
        if learned and learned != images.shape[1]:
            raise InputError(
                f"{self.settings.name} learned from images with {learned} channels, not "
                f"{images.shape[1]}. Convert the images, or build it with a model that takes them."
            )

    def reconstruct(self, images: Tensor, context: DefenseContext) -> Reconstruction:
        return Reconstruction(self.settings.apply(images, context))


@dataclass(frozen=True)
class DefenseSettings(Settings):
    """Subclass this in a new file of this package, and the defense shows up everywhere."""

    # What an adaptive attacker tries as the gradient: the identity (BPDA), autograd's, or each.
    gradient: ClassVar[Literal["identity", "true", "both"]] = "identity"
    main_parameter: ClassVar[str] = ""  # What curves run along unless the user says otherwise.
    follows: ClassVar[bool] = False  # Whether it can only come after another defense.
    position: ClassVar[int] = 100  # Its place in menus.

    @property
    def is_random(self) -> bool:
        return bool(getattr(self, "randomized", False))

    def identity(self, shape: Shape) -> object:
        """What tells this defense from any other, apart from what it learns from."""
        return self.spec

    def build(self, setup: Setup, earlier: Sequence[Stage], progress: Progress) -> Stage:
        """`earlier` is what comes before it in the chain."""
        return Stage(self, setup)

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        """[N, C, H, W] in [0, 1] to the same. The result is clipped to [0, 1] afterwards."""
        raise NotImplementedError


class Defense(nn.Module):
    """A callable from a float batch [N, C, H, W] in [0, 1] to the same.

    A random defense makes a fresh draw on each call. A draw is fixed by the seed, its number and
    the image, so passing `draw` repeats it.
    """

    def __init__(self, stages: Sequence[Stage], seed: int, fixed: bool = False) -> None:
        """With `fixed`, every image and call gets the same draw, which makes it deterministic."""
        super().__init__()
        self.stages = tuple(stages)
        self.seed = seed
        self.spec = "+".join(stage.settings.spec for stage in stages)
        draws_numbers = any(stage.settings.is_random for stage in stages)
        self.is_random, self._is_fixed = draws_numbers and not fixed, draws_numbers and fixed
        self.key = digest(
            self.spec, [stage.key for stage in stages], draws_numbers and (seed, fixed)
        )
        self._draws = 0
        self.eval()

    def extra_repr(self) -> str:
        return self.spec

    @property
    def dictionaries(self) -> list[Tensor]:
        """D3's atoms: per level, [atoms, C*P*P] in `F.unfold` order, on normalised pixels."""
        return [level for stage in self.stages for level in getattr(stage, "dictionaries", ())]

    @property
    def learned_from(self) -> list[Tensor]:
        """The fingerprints of the images that it learned from."""
        return [stage.learned_from.fingerprints for stage in self.stages if stage.learned_from]

    @torch.no_grad()
    def over(self, images: Tensor, progress: Progress) -> Tensor:
        """Defend any number of training images on the device, with draws that no test uses."""
        batches, results = images.split(batch_size(images.shape)), []
        for index, batch in enumerate(batches):
            progress(index / len(batches), "Defending the training images")
            results.append(self.reconstruct(batch, "training").images)
        return torch.cat(results)

    def forward(self, images: Tensor, *rest: Any, draw: Hashable | None = None) -> Any:
        """Whatever follows the images, such as a label in a torchvision pipeline, is passed on."""
        if rest:
            return (self.forward(images, draw=draw), *rest)
        if isinstance(images, Tensor) and images.ndim == 3:
            return self.forward(images[None], draw=draw)[0]
        check_batch(images)
        if not len(images):
            return images.clone()
        if draw is None:
            draw, self._draws = self._draws, self._draws + 1
            # Each of a DataLoader's workers has a copy, which starts counting again every epoch.
            if worker := torch.utils.data.get_worker_info():
                draw = (draw, worker.seed)
        batch = images.as_subclass(Tensor).to(device(), torch.float32)
        with torch.autocast(batch.device.type, enabled=False), computing():
            return self.reconstruct(batch, draw).images.to(images)

    if TYPE_CHECKING:

        @overload
        def __call__(self, images: Tensor, *, draw: Hashable | None = None) -> Tensor: ...
        @overload
        def __call__(self, *arguments: Any, **options: Any) -> Any: ...
        def __call__(self, *arguments: Any, **options: Any) -> Any: ...

    def reconstruct(
        self,
        images: Tensor,
        draw: Hashable | list[Hashable] = 0,
        *,
        drawn_for: Tensor | None = None,
        shared: SharedWork | None = None,
        true_gradient: bool = False,
        keep_patches: bool = False,
        progress: Progress = silent,
    ) -> Reconstruction:
        """Run the chain on a batch on the device. `shared` must belong to this batch alone.

        `draw` may be a list, with one for each image.
        With `drawn_for`, a random defense makes the draws that it would make for those images.
        Gradients pass through a stage unchanged (BPDA), unless only its true gradient makes sense,
        or it has a useful one and `true_gradient` asks for it.
        """
        # Drawn from the chain's input: a later stage's input varies with float rounding.
        seeds = images if drawn_for is None else drawn_for
        generators = image_generators(seeds, self.seed, draw) if self.is_random else []
        if self._is_fixed:
            generators = [generator(self.seed) for _ in images]
        result = Reconstruction(images)
        for position, stage in enumerate(self.stages):
            stage.check_channels(images)
            can_share = shared is not None and position == 0 and not stage.settings.is_random
            work = shared if shared and can_share else SharedWork()
            context = DefenseContext(generators, work, progress, keep_patches)
            kind, source = stage.settings.gradient, result.images
            use_autograd = kind == "true" or (kind == "both" and true_gradient)
            result = stage.reconstruct(source if use_autograd else source.detach(), context)
            clipped = result.images.clamp(0, 1).contiguous()
            origin = result.images if use_autograd else source
            result = Reconstruction(straight_through(clipped, origin), result.patches)
        return result
