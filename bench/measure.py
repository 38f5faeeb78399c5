"""Run a command and take its wall time and peak memory."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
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

    def median(self, *command: Word) -> Cost:
        return self.medians(command)[0]

    def medians(self, *commands: Sequence[Word], peer_may_fail: bool = False) -> list[Cost]:
        """Takes the commands in turns, so that a machine whose speed drifts treats them alike."""
        for command in commands:
            print("timing", shlex.join(map(str, command)), file=sys.stderr)
        costs: list[list[Cost]] = [[] for _ in commands]
        for _ in range(self._runs):
            for place, (command, own) in enumerate(zip(commands, costs, strict=True)):
                seconds = 0.0
                while seconds < STEADY_SECONDS / self._runs:
                    own.append(self.once(*command, may_fail=peer_may_fail and place > 0))
                    seconds += own[-1].seconds
        return [
            sorted(own)[len(own) // 2]._replace(memory=int(median(cost.memory for cost in own)))
            for own in costs
        ]
