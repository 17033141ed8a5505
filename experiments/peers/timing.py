"""How every peer is timed."""

import json
import os
import resource
import statistics
import time
from collections.abc import Callable

STARTED_AT = float(os.environ.get("LAUNCHED_AT", time.time()))
STEPS = int(os.environ.get("TIMED_STEPS", 3))


def time_steps(step: Callable[[], object]) -> tuple[float, float]:
    """The time from launch to the end of the first step, and the median of later steps. Of two in
    the middle the faster counts, since a peer's second step may still be warming up."""
    step()
    first_s = time.time() - STARTED_AT
    ends = [time.perf_counter()]
    for _ in range(STEPS):
        step()
        ends.append(time.perf_counter())
    return first_s, statistics.median_low(ends[i + 1] - ends[i] for i in range(STEPS))


def report(times: tuple[float, float], batch: int, ranks: int) -> None:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    record = {"first_step_s": times[0], "images_per_s": batch / times[1]}
    print(json.dumps(record | {"total_bytes": ranks * peak_bytes}), flush=True)
