"""What a command has to tell when it ends."""

from dataclasses import dataclass

from uavpipe.flight.files import VIDEO_SUFFIXES
from uavpipe.flight.photo import Skipped
from uavpipe.wording import counted

SKIPPED_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class Outcome:
    headline: str
    skipped: list[Skipped]
    notes: list[str]
    files: str  # where the results are, as a sentence
    skips: str | None = None  # what `skipped` holds, where that is neither photos nor videos

    @property
    def summary(self) -> str:
        """The closing summary, as the command line prints it."""
        lines = [self.headline]
        if self.skipped:
            filmed = any(item.name.lower().endswith(tuple(VIDEO_SUFFIXES)) for item in self.skipped)
            lines.append(f"Skipped {self.skips or counted(len(self.skipped), 'video part' if filmed else 'photo')}:")
            lines += [f"  {photo.name}: {photo.reason}" for photo in self.skipped[:SKIPPED_SHOWN]]
        if len(self.skipped) > SKIPPED_SHOWN:
            lines.append(f"  and {len(self.skipped) - SKIPPED_SHOWN:,} more")
        return "\n".join(line for line in [*lines, *self.notes, self.files] if line)
