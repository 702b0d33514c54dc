"""What run.json says about a run: enough to repeat it, and to see where the time went."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from uavpipe.flight.folder import Flight
from uavpipe.flight.orthomosaic.image import Orthomosaic
from uavpipe.pipeline.detection import Detections
from uavpipe.weights import Model

PACKAGES = (
    *("uavpipe", "torch", "ultralytics", "sahi", "openvino"),
    *("dask", "numpy", "opencv-python", "pycolmap", "geopandas"),
)


class Record:
    def __init__(self, command: str, flight: Path, settings: BaseModel, model: Model | None) -> None:
        self._start = time.monotonic()
        self._seconds: dict[str, float] = {}
        versions = {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
        self._opening: dict[str, Any] = {
            "command": command,
            "flight": str(flight.resolve()),
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), **versions},
            "settings": settings.model_dump(mode="json"),
            "model": model and {"source": model.source, "sha256": model.digest, **model.card.model_dump(mode="json")},
        }

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._seconds[stage] = round(time.monotonic() - start, 2)

    def closed(self, flight: Flight, found: Detections, notes: list[str]) -> dict[str, Any]:
        model = self._opening["model"]
        times = sorted(photo.taken.isoformat() for photo in flight.photos if photo.taken)
        first = flight.videos[0] if flight.videos else flight.photos[0]
        about = {
            "model": model | {"fruit_px": found.measured_px} if found.measured_px else model,
            "first_photo": {"name": first.name, "digest": first.digest},
            **({"videos": [asdict(video) for video in flight.videos]} if flight.videos else {}),
            **({"orthomosaic": first.name} if isinstance(first, Orthomosaic) else {}),
            "taken": [times[0], times[-1]] if times else None,
            "photos": {
                "searched": len(found.boxes),
                "cached": found.cached,
                "skipped": [asdict(photo) for photo in flight.skipped + found.skipped],
                "duplicates": flight.duplicates,
                "ignored": flight.ignored,
            },
            "detection": {
                "threshold": found.threshold,
                "photos_at_scale": {str(scale): count for scale, count in sorted(found.scales.items())},
                "devices": sorted(found.devices),
            },
        }
        return self.ended(about, notes)

    def ended(self, about: dict[str, Any], notes: list[str]) -> dict[str, Any]:
        seconds = self._seconds | {"total": round(time.monotonic() - self._start, 2)}
        return self._opening | about | {"notes": notes, "seconds": seconds}
