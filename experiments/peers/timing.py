"""How every peer is timed."""

import json
import resource
import statistics
import time
from collections.abc import Callable

TIMED_STEPS = 3


def time_steps(step: Callable[[], object], launched_at: float) -> tuple[float, float]:
    """The time from launch to the end of the first step, and the median of later steps."""
    step()
    first_s = time.time() - launched_at
    ends = [time.perf_counter()]
    for _ in range(TIMED_STEPS):
        step()
        ends.append(time.perf_counter())
    return first_s, statistics.median(ends[i + 1] - ends[i] for i in range(TIMED_STEPS))


def report(times: tuple[float, float], batch: int, ranks: int) -> None:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    record = {"first_step_s": times[0], "images_per_s": batch / times[1]}
    print(json.dumps(record | {"total_bytes": ranks * peak_bytes}))
