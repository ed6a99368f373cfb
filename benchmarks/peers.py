"""What a careful person would write without DefenseLab."""

import numpy as np
import tensorly
import torch
from tensorly.decomposition import parafac, tucker
from torch.nn import functional

MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def _numpy_level(residuals, atoms):
    residuals, atoms = residuals.numpy(), atoms.numpy()
    for start in range(0, len(residuals), 1024):
        tile = residuals[start : start + 1024]
        products = tile @ atoms.T
        best = np.abs(products, out=products).argmax(1)
        tile -= np.einsum("ij,ij->i", tile, atoms[best])[:, None] * atoms[best]


def _torch_level(residuals, atoms):
    for tile in residuals.split(1024 if residuals.is_cpu else 65536):
        chosen = atoms[(tile @ atoms.T).abs_().max(1).indices]
        tile -= (tile * chosen).sum(1, keepdim=True) * chosen


def dense_d3(image, dictionaries, library, patch=16, stride=4, every_level=False):
    """Dense float32 D3 of one image: the result after the last level, or after each."""
    mean, std, size = MEAN.to(image), STD.to(image), image.shape[1:]
    patches = functional.unfold(((image - mean) / std)[None], patch, stride=stride)[0]
    count = functional.fold(
        patches.new_ones(patch**2, patches.shape[1]), size, patch, stride=stride
    )
    residuals, results = patches.T.contiguous(), []
    for atoms in dictionaries:
        (_numpy_level if library == "numpy" else _torch_level)(residuals, atoms)
        if every_level or atoms is dictionaries[-1]:
            folded = functional.fold(patches - residuals.T, size, patch, stride=stride)
            results.append((folded / count * std + mean).clamp(0, 1))
    return results


def tensorly_fit(image, name, rank, backend):
    """TensorLy at its default iterations, in float32."""
    with tensorly.backend_context(backend):
        tensor = image.permute(1, 2, 0).contiguous()
        tensor = tensor.cpu().numpy() if backend == "numpy" else tensor
        solve, ranks = (parafac, rank) if name == "cp" else (tucker, [rank, rank, 3])
        fit = solve(tensor, ranks, random_state=0).to_tensor()
    return torch.as_tensor(fit).permute(2, 0, 1).to(image).clamp(0, 1)
