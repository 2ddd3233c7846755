"""The limits on cores and memory that the process finds itself under."""

import os
import subprocess
import sys

import pytest

from gmmcore import _machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's files")
GB = 10**9


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Stands a folder in for /proc/self and the control groups' mounts."""

    def forget():
        _machine._cpu_quota.cache_clear()
        _machine._group_memory.cache_clear()

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.replace("@", str(tmp_path)) + "\n")
        forget()

    monkeypatch.setattr(_machine, "PROCESS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield write
    forget()


LAYOUTS = {
    "version 2, limited above and beside": {
        "cgroup": "0::/jobs/7/step",
        "mountinfo": "1 0 8:1 / / rw - ext4  rw\n2 1 0:2 / @/g rw shared:4 - cgroup2 cgroup2 rw",
        "g/jobs/memory.max": f"{GB}",
        "g/jobs/cpu.max": "800000 100000",
        "g/jobs/7/memory.max": f"{2 * GB}",
        "g/jobs/7/cpu.max": "250000 100000",
        "g/jobs/7/step/memory.max": "max",
        "g/jobs/7/step/cpu.max": "max 100000",
        "g/jobs/8/memory.max": "4096",
    },
    "version 2, in a container": {
        "cgroup": "0::/",
        "mountinfo": "2 1 0:2 / @/g rw - cgroup2 cgroup rw",
        "g/memory.max": f"{GB}",
        "g/cpu.max": "300000 100000",
    },
    "version 1, nested in a container": {
        "cgroup": "5:cpuset:/\n4:memory:/docker/a/job\n3:cpu,cpuacct:/docker/a/b:c\n0::/",
        "mountinfo": "2 1 0:2 /docker/a @/m rw - cgroup cgroup rw,memory\n"
        "3 1 0:3 /docker/a @/c rw - cgroup cgroup rw,cpu,cpuacct",
        "m/memory.limit_in_bytes": "9223372036854771712",
        "m/job/memory.limit_in_bytes": f"{GB}",
        "c/cpu.cfs_quota_us": "-1",
        "c/cpu.cfs_period_us": "100000",
        "c/b:c/cpu.cfs_quota_us": "150000",
        "c/b:c/cpu.cfs_period_us": "50000",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_control_group_counts(pretend, layout):
    pretend(LAYOUTS[layout])
    assert (_machine.default_threads(), _machine.total_memory()) == (3, GB)


def test_without_control_groups_the_machine_counts(pretend):
    pretend({})
    assert _machine.default_threads() == 64
    with pytest.raises(MemoryError, match="left of this machine's"):
        _machine.require_memory(1e18, "The job", "")


def test_what_is_held_counts_but_mapped_files_do_not(pretend):
    from resource import getpagesize

    pages = (int(size * GB / getpagesize()) for size in (50, 0.9, 0.6, 0, 0, 20, 0))
    pretend(LAYOUTS["version 2, in a container"] | {"statm": " ".join(map(str, pages))})
    _machine.require_memory(0.69 * GB, "The job", "Do less.")
    with pytest.raises(MemoryError) as refusal:
        _machine.require_memory(0.71 * GB, "The job", "Do less.")
    assert str(refusal.value) == (
        "The job needs about 0.71 GB of memory, but only 0.70 GB is left of the control group's "
        "1.00 GB. Do less."
    )


@pytest.mark.parametrize(("limit", "flag"), [("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d")])
def test_under_ulimit_a_job_is_refused_when_its_allocation_would_be(limit, flag):
    code = f"""
import resource, numpy as np, gmmcore
from gmmcore._machine import require_memory
gmmcore.GaussianMixture().fit([[0], [1], [3]])
resource.setrlimit(resource.{limit}, (2**31, 2**31))
held = np.empty(2**29, np.uint8)

def refused(call, *arguments):
    try:
        call(*arguments)
    except MemoryError as error:
        return str(error)

for size in range(2**27, 2**31, 2**27):
    assert bool(refused(require_memory, size, "", "")) == bool(refused(np.empty, size, np.uint8))
print(refused(gmmcore.GaussianMixture(9).fit, np.eye(9, 5000)))
"""
    result = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # each of its threads reserves memory
        capture_output=True,
        text=True,
    )
    assert f"left of ulimit {flag}'s 2.15 GB" in result.stdout, result.stderr
