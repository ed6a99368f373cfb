"""Prints the devices that the tests should run on."""

import os

import torch

present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.mps.is_available() + ["cpu"]
print(os.environ.get("DEFENSELAB_DEVICE") or " ".join(present))
