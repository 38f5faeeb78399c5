"""The cost of indexing a vmlinux, alone and with its modules."""

import re
from collections.abc import Iterator

from measure import Cost
from subject import EVERY_SITE, Subject
from table import Row, Target, duration, megabytes


def time_row(work: str, ours: Cost, name: str, peer: Cost, at_most: float) -> Row:
    other, ratio = f"{name} {duration(peer.seconds)}", ours.seconds / peer.seconds
    return Row(work, duration(ours.seconds), other, ratio, target=Target("at most", at_most))


def size_row(work: str, ours: int, name: str, peer: int, at_most: float) -> Row:
    other = f"{name} {megabytes(peer)}"
    return Row(work, megabytes(ours), other, ours / peer, target=Target("at most", at_most))


def vmlinux(kernel: Subject) -> Iterator[Row]:
    # First, so that the page cache is warm for both sides.
    size = kernel.index.stat().st_size
    index = kernel.index_command("timed.db")
    ours, gsym = kernel.timer.medians(
        index, ["llvm-gsymutil-19", "--quiet", "--convert", kernel.path, "-o", kernel.scratch / "g"]
    )
    yield time_row("Index: time", ours, "gsymutil", gsym, 0.5)
    yield size_row("Index: peak memory", ours.memory, "gsymutil", gsym.memory, 0.25)
    yield size_row("Index: size", size, "DWARF", kernel.dwarf_bytes(), 1 / 3)
    yield from _threads(kernel)

    query = "-D", "vfs_write $params"
    kernel.timer.once(kernel.binary, "probe", "-k", kernel.path, *query)
    cached, direct = kernel.timer.medians(
        kernel.probe_command(*query, source=kernel.path), kernel.probe_command(*query)
    )
    yield time_row("`-k vmlinux`, warm cache", cached, "`-k INDEX`", direct, 1.3)
    every, ours = kernel.timer.medians(
        kernel.probe_command(*EVERY_SITE, "-D", "* $params"),
        kernel.index_command("timed.db", "-j", "2"),
    )
    yield time_row("`-D '* $params'`", every, "indexing at `-j 2`", ours, 1)


def _threads(kernel: Subject) -> Iterator[Row]:
    one, two = kernel.timer.medians(
        *(kernel.index_command("timed.db", "-j", jobs, "--timings") for jobs in "12")
    )
    times = duration(two.seconds), f"`-j 1` {duration(one.seconds)}"
    speedup = one.seconds / two.seconds
    yield Row("Two threads against one", *times, speedup, target=Target("at least", 1.7))

    work = "Serial share at `-j 1`"
    phases = {k: float(v) for k, v in re.findall(r"^(\w+) +([\d.]+)$", one.stderr, re.MULTILINE)}
    if "serial" not in phases or not phases.get("total"):
        yield Row(work, "`--timings` gave no serial and total", failed=True)
        return
    serial, total = phases["serial"], phases["total"]
    times = duration(serial), f"total {duration(total)}"
    yield Row(work, *times, 100 * serial / total, "%", Target("at most", 10))


def module_tree(kernel: Subject) -> Iterator[Row]:
    query = "-D", "vfs_write $params"
    modules = kernel.path.with_name("modules-debug").resolve()
    tree, alone = kernel.timer.medians(
        kernel.index_command("tree.db", "--modules", modules), kernel.index_command("timed.db")
    )
    index = kernel.scratch / "tree.db"
    yield time_row("Index with modules: time", tree, "vmlinux alone", alone, 6)
    memory = megabytes(tree.memory), "", tree.memory / 1e9
    yield Row("Index with modules: peak memory", *memory, " GB", Target("under", 1.5))
    yield Row("Index with modules: size", megabytes(index.stat().st_size))
    big, small = kernel.timer.medians(
        kernel.probe_command(*query, source=index), kernel.probe_command(*query)
    )
    yield time_row("`-D 'vfs_write $params'` on that index", big, "vmlinux alone", small, 1.5)
