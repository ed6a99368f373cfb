"""Inside the classifier: where it looks, and its predictions on a plane through an image."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..compute.device import batch_size
from ..compute.progress import Progress
from ..data.pixels import round_to_8_bits
from ..defenses.base import Defense
from ..models.classifier import Classifier
from ..storage.digest import generator


class _LastFeatureMap(TorchFunctionMode):
    """Records the last feature map. Unlike a hook, it sees only its own visitor's thread."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.features = images

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        result = function(*arguments, **(options or {}))
        if isinstance(result, Tensor) and result.requires_grad and result.ndim == 4:
            is_new_map = function in (torch.conv2d, torch.cat) and min(result.shape[2:]) > 1
            if is_new_map or result.shape == self.features.shape:
                self.features = result
        return result


def attention(classifier: Classifier, image: Tensor) -> Tensor:
    """[H, W] from 0 to 1: the evidence for the top answer, by Grad-CAM (Selvaraju et al. 2017).

    Gradients weight each place, as in HiResCAM, which is the same thing for a ResNet and also holds
    for a network that does not end by averaging.
    """
    with torch.enable_grad():
        images = image[None].to(classifier.mean).requires_grad_()
        with _LastFeatureMap(images) as seen:
            logits = classifier.checked(images)
        (gradient,) = torch.autograd.grad(logits.max(), seen.features, materialize_grads=True)
    evidence = (gradient * seen.features.detach()).sum(1, keepdim=True).relu()
    smooth = functional.interpolate(evidence, image.shape[1:], mode="bilinear")[0, 0]
    return (smooth / smooth.max().clamp_min(1e-20)).cpu()


@torch.no_grad()
def decision_plane(
    classifier: Classifier,
    defense: Defense,
    clean: Tensor,
    attacked: Tensor,
    along: Tensor,
    across: Tensor,
    draw: int,
    progress: Progress,
) -> Tensor:
    """[across, along] predictions, in steps of the perturbation and of one at right angles."""
    noise = attacked - clean
    random = torch.randn(clean.shape, generator=generator("plane")).to(clean)
    random -= noise * (random * noise).sum() / noise.square().sum()
    random *= noise.norm() / random.norm()
    points = torch.cartesian_prod(across, along).to(clean).split(batch_size(clean.shape))
    predictions = []
    for index, batch in enumerate(points):
        progress(index / len(points), "Classifying the points of the plane")
        images = round_to_8_bits(clean + torch.tensordot(batch, torch.stack([random, noise]), 1))
        same_draw = clean.expand_as(images)
        defended = round_to_8_bits(defense.reconstruct(images, draw, drawn_for=same_draw).images)
        predictions.append(classifier.probabilities(defended).argmax(1))
    return torch.cat(predictions).view(len(across), len(along)).cpu()
