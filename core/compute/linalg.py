"""The few matrix operations that the defenses spend their time in, each on its fastest route."""

import platform
import warnings

import torch
from torch import Tensor

from .purification import LARGEST_BATCHED, directions_by_purification, span_by_purification

HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_WORTH_COMPILING = 2**21  # Multiplications.

warnings.filterwarnings("ignore", "Sparse (CSR tensor|invariant)", UserWarning, module=__name__)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` for float32 matrices, or bfloat16 where that is fast."""
    # On AMD processors oneDNN is three times as fast as torch's BLAS, but it compiles each shape.
    if HAS_ONEDNN and left.is_cpu and left.numel() * len(right) > _WORTH_COMPILING:
        products: Tensor = torch.ops.mkldnn._linear_pointwise(
            left.contiguous(), right.contiguous(), None, "none", [], ""
        )
        return products
    return left @ right.T


def batch_products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for batches of matrices."""
    is_large = left.shape[1] * left.shape[2] * right.shape[2] > _WORTH_COMPILING
    if not (is_large and left.is_cpu and left.dtype == torch.float32):
        return torch.bmm(left, right)
    products = [inner_products(*pair) for pair in zip(left, right.mT, strict=True)]
    return products[0][None] if len(products) == 1 else torch.stack(products)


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
    # Purification's work grows with `count` and the cube of the size, and the solver's more slowly.
    if _should_purify(matrices) and count <= min(matrices.shape[1] / 2, 2**16 / matrices.shape[1]):
        return directions_by_purification(matrices, count)
    if matrices.is_cuda and matrices.dtype == torch.float32:  # Its float64 solver is the quicker.
        return leading_directions(matrices.double(), count, precise=False).float()
    if matrices.is_cpu and count <= matrices.shape[2] <= matrices.shape[1] / 2:
        # The other side's Gram matrix is much the smaller.
        across = leading_directions(matrices.mT, count, precise=precise)
        orthonormal: Tensor = torch.linalg.qr(matrices @ across).Q
        return orthonormal
    values, vectors = torch.linalg.eigh(batch_products(matrices, matrices.mT))
    count = min(count, values.shape[1])
    # The Gram matrix squares the spread of the values, and float32 loses the weakest of them.
    lost = values[:, -count] < 7e-7 * values[:, -1]
    if precise and lost.any():
        doubles = matrices[lost].double()
        vectors[lost] = torch.linalg.eigh(doubles @ doubles.mT).eigenvectors.to(vectors)
    leading: Tensor = vectors[..., -count:].flip(-1)
    return leading


def leading_span(matrices: Tensor, count: int) -> Tensor:
    """An orthonormal basis of `leading_directions`. For a batch on CUDA, it is in no order."""
    if _should_purify(matrices) and count < matrices.shape[1]:
        return span_by_purification(matrices, count)
    return leading_directions(matrices, count)


def _should_purify(matrices: Tensor) -> bool:
    return matrices.is_cuda and len(matrices) >= 4 and matrices.shape[1] > LARGEST_BATCHED
