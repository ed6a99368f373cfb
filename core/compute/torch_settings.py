"""The settings of torch that our results rely on, in force only while we compute."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

_lock = threading.Lock()
_cudnn = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def computing() -> Iterator[None]:
    """Allow gradients and make cuDNN repeatable, until the last thread that needs it is done."""
    global _users
    with _lock:
        if not _users:
            _cudnn.enter_context(_repeatable_convolutions())
        _users += 1
    try:
        # Tensors made in inference mode could never be attacked.
        with (
            torch.inference_mode(False)
            if torch.is_inference_mode_enabled()
            else contextlib.nullcontext()
        ):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _cudnn.close()


@contextlib.contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    """TF32, or a choice of algorithm by speed, would let a borderline prediction vary."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark
    cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark = "ieee", True, False
    try:
        yield
    finally:
        cudnn.conv.fp32_precision, cudnn.deterministic, cudnn.benchmark = before
