"""`probedex decode` against llvm-gsymutil's lookups of the same addresses."""

import random
import re
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from measure import Failed, Word, output
from subject import Subject
from table import FASTER, Row, Target, attempt, duration

GSYMUTIL = "llvm-gsymutil-19"


class Function(NamedTuple):
    name: str
    start: int
    size: int
    # The distance to the next symbol, which is the size that a kernel prints.
    room: int


def against_gsymutil(kernel: Subject) -> Iterator[Row]:
    gsym = kernel.scratch / "vmlinux.gsym"
    output(GSYMUTIL, "--convert", kernel.path, "--quiet", "-o", gsym)
    functions, dice = _functions(kernel.path), random.Random(1)
    for work, row in ("A log of 20 frames", _log), ("100,000 addresses", _addresses):
        yield attempt(work, partial(row, work, kernel, gsym, functions, dice))


def _functions(vmlinux: Path) -> list[Function]:
    # Only this format has the symbol's type. Its letter is `t` for a variable too, if `.data` is
    # marked as executable, which it is in 7.3.
    listing = output("llvm-nm-19", "-n", "--format=sysv", "--defined-only", vmlinux)
    symbols = [line.replace(" ", "").split("|") for line in listing.splitlines() if "|" in line]
    return [
        Function(name, int(start, 16), int(size, 16), int(following[1], 16) - int(start, 16))
        for (name, start, _, kind, size, *_), following in pairwise(symbols)
        if kind == "FUNC" and int(size, 16) > 1 and start != following[1]
        if not name.startswith(("__pfx_", "__cfi_"))
    ]


def _places(
    functions: list[Function], dice: random.Random, count: int
) -> list[tuple[Function, int]]:
    """Spread evenly over the code, so that a large function is drawn more often."""
    chosen = dice.choices(functions, [function.size for function in functions], k=count)
    return [(function, dice.randrange(1, function.size)) for function in chosen]


def _log(
    work: str, kernel: Subject, gsym: Path, functions: list[Function], dice: random.Random
) -> Row:
    places, log = _places(functions, dice, 20), kernel.scratch / "oops"
    log.write_text("".join(f"[  1.0]  {at.name}+{by:#x}/{at.room:#x}\n" for at, by in places))
    addresses = [f"--address={at.start + by - 1:#x}" for at, by in places]
    ours: list[Word] = [kernel.binary, "decode", "-k", kernel.index, log]
    return _compare(work, kernel, ours, [GSYMUTIL, *addresses, gsym], 5)


def _addresses(
    work: str, kernel: Subject, gsym: Path, functions: list[Function], dice: random.Random
) -> Row:
    addresses = [at.start + by for at, by in _places(functions, dice, 100_000)]
    ours, theirs = kernel.scratch / "addresses", kernel.scratch / "lookups"
    ours.write_text("".join(f"{address:#x}\n" for address in addresses))
    theirs.write_text("".join(f"{address:#x} {gsym}\n" for address in addresses))
    decode = _reading(ours, kernel.binary, "decode", "-k", kernel.index)
    return _compare(work, kernel, decode, _reading(theirs, GSYMUTIL, "--addresses-from-stdin"), 2)


def _reading(stdin: Path, *command: Word) -> list[Word]:
    return ["sh", "-c", f"exec {shlex.join(map(str, command))} < {shlex.quote(str(stdin))}"]


def _compare(work: str, kernel: Subject, ours: list[Word], theirs: list[Word], factor: int) -> Row:
    own, peer = kernel.timer.medians(ours, theirs)
    # Skipping frames would look like speed. Symbols that are no functions account for a few.
    counts = re.search(r"(\d+) of (\d+) frames? not decoded", own.stderr.replace(",", ""))
    if counts and int(counts[1]) * 100 > int(counts[2]):
        raise Failed(tuple(ours), own.status, own.stderr)
    cells = duration(own.seconds), f"gsymutil {duration(peer.seconds)}"
    return Row(work, *cells, peer.seconds / own.seconds, FASTER, Target("at least", factor))
