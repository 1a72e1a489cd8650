"""The agent's own time, which nothing steps, and how far the console's lies from it."""

import time

# Less than this is within what a reply's way takes, and what the console's replicas differ by.
_TOLERANCE_SECONDS = 2


class Clock:
    def __init__(self) -> None:
        self._boot_time = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        # The console's time less `steady`. Whole and seldom changed, so a resend counts once.
        self.correction_seconds: int | None = None

    def steady(self) -> float:
        """Unix seconds by the node's clock as it stood when the agent started."""
        return self._boot_time + time.clock_gettime(time.CLOCK_BOOTTIME)

    def stepped_seconds(self) -> int:
        """How far the node's clock has been moved since then."""
        return round(time.time() - self.steady())

    def console_time(self) -> float:
        return self.steady() + self._correction()

    def offset_seconds(self) -> int:
        """How far the node's clock is ahead of the console's."""
        offset = self.stepped_seconds() - self._correction()
        return offset if abs(offset) > _TOLERANCE_SECONDS else 0

    def learn(self, console_time: object, asked_at: float) -> None:
        """Take the time that the console gave at some moment since the steady `asked_at`."""
        if not (isinstance(console_time, int | float) and 0 < console_time < 1e11):
            # An older console gives none.
            self.correction_seconds = self.stepped_seconds()
            return
        least, most = console_time - self.steady(), console_time - asked_at
        correction = self._correction()
        is_right = least - _TOLERANCE_SECONDS <= correction <= most + _TOLERANCE_SECONDS
        self.correction_seconds = correction if is_right else round(least)

    def _correction(self) -> int:
        return self.correction_seconds or 0
