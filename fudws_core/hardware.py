"""How much of this machine a process may use. Importing it does not import torch."""

import ctypes
import math
import os
import platform
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def cpu_allowance(cgroup: Path = CGROUP) -> int:
    """The cores on offer. A container's quota can be far below the machine's count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    files = [cgroup / "cpu.max", cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"]
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    if words and words[0].isdigit():
        return min(cores or 1, math.ceil(int(words[0]) / int(words[1])))
    return cores or 1


def default_threads() -> int:
    """Simulation tells each worker its share of the cores through OMP_NUM_THREADS."""
    return int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or cpu_allowance())


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and each training step then faults them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
