"""The clock that leases are measured on. Times and durations are in nanoseconds."""

import sys
import time

MILLISECOND = 10**6
SECOND = 10**9
NEVER = 2**63

# These count a suspend, which time.monotonic leaves out: a lease runs out then as at any other time.
if sys.platform == "darwin":
    _CLOCK = time.CLOCK_MONOTONIC_RAW
else:
    _CLOCK = time.CLOCK_BOOTTIME


def now() -> int:
    return time.clock_gettime_ns(_CLOCK)
