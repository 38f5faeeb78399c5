"""What other readers of the same DWARF take to get going. They do other jobs, so no targets."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measure import Word, output
from subject import Subject
from table import Row, attempt, duration, megabytes

# drgn indexes lazily, so ask for something.
DRGN = """
import sys, drgn
program = drgn.Program(drgn.host_platform)
module = program.extra_module("vmlinux", create=True)
module.try_file(sys.argv[1], force=True)
program.type("struct file")
"""


def _drgn_python() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    venv = cache / "probedex-bench/drgn"
    if not (venv / "bin/drgn").exists():
        output(sys.executable, "-m", "venv", venv)
        output(venv / "bin/pip", "install", "--quiet", "drgn>=0.0.31")
    return venv / "bin/python"


def other_tools(kernel: Subject) -> Iterator[Row]:
    jobs, btf = f"-j{len(os.sched_getaffinity(0))}", kernel.scratch / "btf"
    tools: dict[str, Callable[[], list[Word]]] = {
        "gdb's start-up": lambda: ["gdb", "-nx", "-batch", kernel.path],
        "pahole to BTF": lambda: ["pahole", jobs, f"--btf_encode_detached={btf}", kernel.path],
        "drgn's first type": lambda: [_drgn_python(), "-c", DRGN, kernel.path],
    }
    for name, command in tools.items():
        work = f"Indexing against {name}"
        yield attempt(work, partial(_row, kernel, work, command))


def _row(kernel: Subject, work: str, command: Callable[[], list[Word]]) -> Row:
    ours, peer = kernel.timer.medians(kernel.index_command("timed.db"), command())
    cells = [f"{duration(cost.seconds)}, {megabytes(cost.memory)}" for cost in (ours, peer)]
    return Row(work, cells[0], cells[1], ours.seconds / peer.seconds)
