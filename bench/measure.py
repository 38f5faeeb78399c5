"""Run a command and take its wall time and peak memory."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

Word = str | Path

# A quick command is repeated until it has run this long, to steady its median.
STEADY_SECONDS = 0.5


class Failed(Exception):
    """A command did not do its work, so its time means nothing."""

    def __init__(self, command: tuple[Word, ...], status: int, stderr: str) -> None:
        words = " ".join(stderr.split())[-160:]
        super().__init__(f"{Path(command[0]).name} exited {status}: {words}")


class Cost(NamedTuple):
    seconds: float
    # The peak resident set, mapped file pages included.
    memory: int
    stderr: str
    status: int


def output(*command: Word) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise Failed(command, result.returncode, result.stderr)
    return result.stdout


class Timer:
    def __init__(self, runs: int, scratch: Path) -> None:
        self._runs = max(runs, 1)
        self._stderr = scratch / "stderr"
        # No run may see the user's cache or wait for a debuginfod server.
        self._environment = {
            **os.environ,
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "DEBUGINFOD_URLS": "",
        }

    def once(self, *command: Word, may_fail: bool = False) -> Cost:
        words = [str(word) for word in command]
        # A child's peak memory starts from its parent's, so forget this process's own peak.
        Path("/proc/self/clear_refs").write_text("5")
        with self._stderr.open("w+", errors="replace") as stderr:
            streams = [
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, stderr.fileno(), 2),
            ]
            # Not subprocess: its own overhead would show beside a query of a millisecond.
            start = time.perf_counter()
            child = os.posix_spawnp(words[0], words, self._environment, file_actions=streams)
            _, status, usage = os.wait4(child, 0)
            seconds = time.perf_counter() - start
            stderr.seek(0)
            text = stderr.read()
        status = os.waitstatus_to_exitcode(status)
        if status and not may_fail:
            raise Failed(command, status, text)
        return Cost(seconds, usage.ru_maxrss * 1024, text, status)

    def median(self, *command: Word, may_fail: bool = False) -> Cost:
        print("timing", shlex.join(map(str, command)), file=sys.stderr)
        costs: list[Cost] = []
        while len(costs) < self._runs or sum(cost.seconds for cost in costs) < STEADY_SECONDS:
            costs.append(self.once(*command, may_fail=may_fail))
        return costs[-1]._replace(
            seconds=median(cost.seconds for cost in costs),
            memory=int(median(cost.memory for cost in costs)),
        )
