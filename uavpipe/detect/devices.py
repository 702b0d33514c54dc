"""Which processors there are to run on."""

import functools
import os
import subprocess
import sys

import pynvml

from uavpipe.errors import InputError

COUNTED_CARDS = "UAVPIPE_CARDS"  # in the environment of a local worker, whose parent has already asked torch


def choose_cards(device: str) -> list[str]:
    """The cards that a device setting asks for, as CUDA_VISIBLE_DEVICES names them. No cards means the CPU."""
    if device == "cpu":
        return []
    count = _count_cards()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = [name.strip() for name in visible.split(",")][:count] if visible else [str(n) for n in range(count)]
    if index := device.partition(":")[2]:
        cards = cards[int(index) : int(index) + 1]
    if not cards and device != "auto":
        raise InputError(
            f"--device {device}: torch can use {count} CUDA cards here; "
            "check the NVIDIA driver and that torch is a CUDA build, or use --device cpu"
        )
    return cards


def torch_device(device: str) -> str:
    """The device that one process should use."""
    return device.replace("auto", "cuda") if choose_cards(device) else "cpu"


@functools.cache
def _count_cards() -> int:
    """Only torch knows whether it can use a card. It is slow to load, so it is asked elsewhere, and only if need be."""
    if counted := os.environ.get(COUNTED_CARDS):
        return int(counted)
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return 0
    pynvml.nvmlShutdown()
    question = "import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)"
    return int(subprocess.run([sys.executable, "-P", "-c", question], capture_output=True, check=True).stdout)
