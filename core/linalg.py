"""The few matrix operations that the defenses spend their time in, each on its fastest route."""

import platform
import warnings

import torch
from torch import Tensor

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` for float32 matrices."""
    # On AMD processors oneDNN is three times as fast as torch's BLAS, but it compiles each shape.
    if _HAS_ONEDNN and left.is_cpu and left.numel() * len(right) > 2**24:
        products: Tensor = torch.ops.mkldnn._linear_pointwise(
            left.contiguous(), right.contiguous(), None, "none", [], ""
        )
        return products
    return left @ right.T


def paired_products(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`(left @ right.T)[rows, columns]` without the rest. The pairs must be in row-major order."""
    starts = torch.searchsorted(rows, torch.arange(len(left) + 1, device=rows.device))
    pattern = torch.sparse_csr_tensor(
        starts, columns, left.new_zeros(len(rows)), (len(left), len(right)), check_invariants=False
    )
    products: Tensor = torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()
    return products


def row_argmax(matrix: Tensor) -> Tensor:
    # NumPy's argmax is vectorised; on a CPU, torch's is not.
    return torch.from_numpy(matrix.numpy().argmax(1)) if matrix.is_cpu else matrix.argmax(1)


def leading_directions(matrices: Tensor, count: int, *, precise: bool = True) -> Tensor:
    """The first `count` left singular vectors of each of [N, M, K] matrices, as [N, M, count]."""
    if matrices.is_mps:  # It has neither an eigensolver nor float64.
        return leading_directions(matrices.cpu(), count, precise=precise).to(matrices.device)
    values, vectors = torch.linalg.eigh(matrices @ matrices.mT)
    count = min(count, values.shape[1])
    # The Gram matrix squares the spread of the values, and float32 loses the weakest of them.
    lost = values[:, -count] < 7e-7 * values[:, -1]
    if precise and lost.any():
        doubles = matrices[lost].double()
        vectors[lost] = torch.linalg.eigh(doubles @ doubles.mT).eigenvectors.to(vectors)
    leading: Tensor = vectors[..., -count:].flip(-1)
    return leading
