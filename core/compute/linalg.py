"""The few matrix operations that the defenses spend their time in, each on its fastest route."""

import platform
import warnings

import torch
from torch import Tensor

from ..storage.digest import generator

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
    size = matrices.shape[1]
    if matrices.is_cuda and len(matrices) >= 4 and size > max(32, count):
        return span_by_purification(matrices, count)
    return leading_directions(matrices, count)


def span_by_purification(matrices: Tensor, count: int) -> Tensor:
    """A GPU's eigensolver takes one matrix at a time, but it multiplies a whole batch at once.

    Niklasson's purification (2002) pushes a matrix's `count` largest eigenvalues to 1 and the
    others to 0, by taking X² or 2X − X², whichever brings the trace nearer to `count`.
    """
    size, doubles = matrices.shape[1], matrices.double()
    gram = doubles @ doubles.mT
    projector = gram / (1.001 * _traces(gram) + 1e-30)
    # Breaks the ties among a flat image's zero eigenvalues.
    projector.diagonal(dim1=1, dim2=2).add_(torch.linspace(1, 2, size).to(gram), alpha=1e-11)
    for step in range(1, 401):
        squared = torch.bmm(projector, projector)
        trace = _traces(projector)
        impurity = trace - _traces(squared)
        if step % 10 == 0 and (impurity.abs() + (trace - count).abs()).max() < 1e-9:
            break
        # Nearer, not just the right way: once converged, rounding errors must not grow.
        should_grow = (trace - count) * impurity < 0
        projector = squared.lerp_(projector, should_grow.to(gram) * 2)
    mixed = projector @ torch.randn(size, count, generator=generator("span")).to(gram)
    lower = torch.linalg.cholesky_ex(mixed.mT @ mixed).L
    basis: Tensor = torch.linalg.solve_triangular(lower, mixed.mT, upper=False).mT
    return basis.to(matrices)


def _traces(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
