"""Telling a task that hangs from one that is slow."""

from dataclasses import dataclass

# Taking a slow task for a hung one would cost a photo, and waiting costs only time. So these are far above real use.
FIRST_S = 2 * 3600.0  # while no task of the stage has finished; a whole flight's poses are joined in one task
LEAST_S = 600.0
TIMES_SLOWEST = 50
LONGEST_TICK_S = 2.0  # a longer gap between two looks is the client's: it was busy, suspended or asleep


@dataclass
class Patience:
    """A stage's clock, which runs only while the client waits, and how long one of its tasks may take by it."""

    now_s: float = 0.0
    slowest_s: float | None = None

    def tick(self, waited_s: float) -> None:
        self.now_s += min(waited_s, LONGEST_TICK_S)

    def finished(self, sent_s: float) -> None:
        self.slowest_s = max(self.slowest_s or 0.0, self.now_s - sent_s)

    def is_overdue(self, sent_s: float) -> bool:
        limit_s = FIRST_S if self.slowest_s is None else max(LEAST_S, TIMES_SLOWEST * self.slowest_s)
        return self.now_s - sent_s > limit_s
