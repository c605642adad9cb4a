"""A first guess at how fast this machine runs an encoder, made without importing torch. Timed work corrects it."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from ngauto.pretrained.hub import extra_is_installed

CORE_FLOPS = 70e9  # between what float32 and bfloat16 reach on one core of a recent CPU
GPU_FLOPS = 1.5e12  # what even a small GPU reaches


@cache
def expects_gpu() -> bool:
    return Path("/proc/driver/nvidia").exists() and extra_is_installed() and "cpu" not in version("torch")


def flops_per_second() -> float:
    return GPU_FLOPS if expects_gpu() else CORE_FLOPS
