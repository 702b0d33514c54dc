"""What this installation computes with."""

from functools import cache
from importlib import metadata

# Those whose next release may give other numbers for the same input.
PACKAGES = (
    *("uavpipe", "torch", "torchvision", "ultralytics", "sahi", "openvino", "numpy", "scipy", "scikit-image"),
    *("opencv-python", "opencv-python-headless", "pillow", "simplejpeg", "av", "rasterio", "pycolmap", "shapely"),
)


@cache
def releases() -> str:
    """Part of every cache key. Without suffixes such as +cpu, so that a cache can leave a GPU machine."""
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in PACKAGES}
    return " ".join(f"{name}=={each.version.partition('+')[0]}" for name, each in found.items() if each)
