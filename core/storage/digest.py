"""Digests of content, for cache keys and for seeds that belong to one image."""

import hashlib

import torch
from torch import Tensor


def digest(*parts: object) -> str:
    """Hash tensors and bytes by content, and anything else by its `repr`."""
    total = hashlib.sha256()
    for item in parts:
        if isinstance(item, Tensor):
            total.update(repr((tuple(item.shape), item.dtype)).encode())
            total.update(item.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        else:
            total.update(item if isinstance(item, bytes) else repr(item).encode())
        total.update(b"\0")
    return total.hexdigest()[:32]


def generator(*parts: object) -> torch.Generator:
    """A generator seeded by `parts`. It lives on the CPU, so all devices draw the same numbers."""
    return torch.Generator().manual_seed(int(digest(*parts)[:15], 16))
