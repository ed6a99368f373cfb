"""D3, from "Divide, Denoise, and Defend against Adversarial Attacks" (Moosavi-Dezfooli et al.)."""

from .defense import D3

__all__ = ["D3"]
