"""What a careful person would write without DefenseLab."""

import numpy as np
import tensorly
import torch
from tensorly.decomposition import parafac, tucker
from torch.nn import functional

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def _numpy_level(residuals, atoms, second):
    residuals, atoms = residuals.numpy(), atoms.numpy()
    for start in range(0, len(residuals), 1024):
        tile = residuals[start : start + 1024]
        products = tile @ atoms.T
        best = np.abs(products, out=products).argmax(1)
        if second is not None:
            products[np.arange(len(tile)), best] = -1
            best = np.where(second[start : start + 1024], products.argmax(1), best)
        tile -= np.einsum("ij,ij->i", tile, atoms[best])[:, None] * atoms[best]


def _torch_level(residuals, atoms, second):
    size = 1024 if residuals.is_cpu else 65536
    for start in range(0, len(residuals), size):
        tile = residuals[start : start + size]
        sizes = (tile @ atoms.T).abs_()
        if second is None:
            chosen = atoms[sizes.max(1).indices]
        else:
            place = second[start : start + size, None].to(tile.device, torch.long)
            chosen = atoms[sizes.topk(2).indices.gather(1, place)[:, 0]]
        tile -= (tile * chosen).sum(1, keepdim=True) * chosen


def _random_level(level, residuals, atoms):
    """The same economy as ours: five random parts, and a product with one part for each patch."""
    part_of_row = torch.randint(5, (len(residuals),))
    for part, names in enumerate(torch.randperm(len(atoms)).tensor_split(5)):
        rows = (part_of_row == part).nonzero()[:, 0]
        some = residuals[rows]
        level(some, atoms[names], torch.rand(len(rows)) < 0.5)
        residuals[rows] = some


def dense_d3(
    images, dictionaries, library, patch=16, stride=4, every_level=False, randomized=False
):
    """Dense float32 D3 of a batch: the result after the last level, or after each."""
    channels, size = images.shape[1], images.shape[2:]
    mean, std = (each[:channels].to(images) for each in (MEAN, STD))
    patches = functional.unfold((images - mean) / std, patch, stride=stride)
    ones = patches.new_ones(patch**2, patches.shape[2])
    count = functional.fold(ones, size, patch, stride=stride)
    residuals, results = patches.mT.clone(memory_format=torch.contiguous_format), []
    level = _numpy_level if library == "numpy" else _torch_level
    for atoms in dictionaries:
        if randomized:
            for each in residuals:
                _random_level(level, each, atoms)
        else:
            level(residuals.flatten(0, 1), atoms, None)
        if every_level or atoms is dictionaries[-1]:
            folded = functional.fold(patches - residuals.mT, size, patch, stride=stride)
            results.append((folded / count * std + mean).clamp(0, 1))
    return results


def tensorly_fit(image, name, rank, backend):
    """TensorLy at its default iterations, in float32."""
    with tensorly.backend_context(backend):
        tensor = image.permute(1, 2, 0).contiguous()
        tensor = tensor.cpu().numpy() if backend == "numpy" else tensor
        solve, ranks = (parafac, rank) if name == "cp" else (tucker, [rank, rank, len(image)])
        fit = solve(tensor, ranks, random_state=0).to_tensor()
    return torch.as_tensor(fit).permute(2, 0, 1).to(image).clamp(0, 1)
