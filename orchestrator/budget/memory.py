"""How much memory a run may use, where the config does not say."""

from contextlib import suppress
from pathlib import Path

import psutil

SHARE_OF_FREE = 0.8  # the rest is for the coordinator, and for whatever else the machine runs
CGROUPS = Path("/sys/fs/cgroup")
# The folder under CGROUPS, the file with the limit, and the line of memory.stat with what cannot be reclaimed.
CGROUP_V2, CGROUP_V1 = ("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")


def default_memory(cgroups: Path = CGROUPS, membership: Path = Path("/proc/self/cgroup")) -> float:
    """psutil reports the host's memory, so a container's or a batch job's limit is read from its cgroup."""
    return SHARE_OF_FREE * float(min([psutil.virtual_memory().available, *_free_in_cgroups(cgroups, membership)]))


def _free_in_cgroups(cgroups: Path, membership: Path) -> list[int]:
    """For this process's cgroup and each above it that has a limit."""
    free = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers in ("", "memory"):
            mount, limit_file, in_use = CGROUP_V1 if controllers else CGROUP_V2
            relative = Path(own.lstrip("/"))
            for folder in (cgroups / mount / part for part in (relative, *relative.parents)):
                with suppress(OSError, ValueError, KeyError):  # no such level, or the limit is "max"
                    stats = dict(stat.split() for stat in (folder / "memory.stat").read_text().splitlines())
                    free.append(int((folder / limit_file).read_text()) - int(stats[in_use]))
    return free
