"""Each mode of `probedex probe` against `perf probe` with the same arguments."""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from growth import json_against_text
from measure import Failed, output
from subject import EVERY_SITE, TOOLS, Subject
from table import FASTER, Row, Target, attempt, duration

PERF = TOOLS / "perf-offline"
FILE = "fs/read_write.c"

# How many times faster than perf, and the arguments. {line} and {relative} are lines that
# perf can probe on the kernel at hand, in FILE and in vfs_write.
CASES = [
    (500, "-D 'vfs_write $params'"),
    (500, "-D 'vfs_write file->f_inode->i_ino'"),
    (500, "-D 'hlist_* $params'"),
    (500, "-D 'list_add* $params'"),
    (300, "--no-inlines -D '*_read_iter $params'"),
    (300, "--no-inlines -D '*mmap* $params'"),
    (500, "-V vfs_write"),
    (300, "-L vfs_write"),
    (500, "-D {file}:{line}"),
    (50, "-F 'vfs_*'"),
    (50, "-F"),
    (50, "-D vfs_write:{relative}"),
    (50, "-D 'vfs_write+0 count'"),
    (50, "-D 'vfs_write@{file} count'"),
    (50, "-D 'vfs_write;line{line}'"),
    (50, "-D 'vfs_write%return $retval'"),
    (50, "-D 'vfs_write:{relative} $vars'"),
    (50, "-D 'schedule jiffies'"),
    (50, "-V vfs_write --externs"),
    (50, "-V vfs_write --range"),
]

# Large answers, in which the start of the process hides nothing.
JSON_CASES = [
    "-D 'list_add* $params'",
    "-D 'kfree%call $params'",
    "-D 'tcp_*:* $vars'",
    "-D 'tcp_* ((struct tcp_sock *)sk)->snd_cwnd'",
    "-D '* $it->f_flags' --with 'struct file *'",
    "-D '* $params' --in 'tcp_*'",
    "-V 'tcp_*'",
    "-L net/ipv4/tcp_input.c",
    "-F --inlined",
]


def as_json(kernel: Subject) -> Iterator[Row]:
    for text in JSON_CASES:
        command = kernel.probe_command(*(EVERY_SITE if "-D" in text else ()), *shlex.split(text))
        yield json_against_text(kernel.timer, f"`{text}`", command)


def against_perf(kernel: Subject) -> Iterator[Row]:
    # Debug packages carry no source, and -L and lazy patterns need some.
    source = kernel.scratch / "source"
    (source / FILE).parent.mkdir(parents=True, exist_ok=True)
    (source / FILE).write_text("".join(f"line{number}\n" for number in range(1, 3000)))
    lines = _probeable_lines(kernel, source)
    # The script around perf is no part of perf's time.
    wrapper = kernel.timer.median("env", "PERF=/bin/true", PERF).seconds
    for factor, template in CASES:
        text = template.format(file=FILE, **lines)
        yield attempt(f"`{text}`", partial(_row, kernel, source, text, factor, wrapper))


def _probeable_lines(kernel: Subject, source: Path) -> dict[str, str]:
    listing = output(PERF, "-k", kernel.path, "-s", source, "-L", "vfs_write")
    numbered = re.findall(r"^ *(\d+) +line(\d+)$", listing, re.MULTILINE)
    if len(numbered) < 3:
        raise Failed((PERF,), 0, "-L vfs_write numbered too few lines")
    # The first statement, past the declaration and the opening brace.
    relative, line = numbered[2]
    return {"relative": relative, "line": line}


def _row(kernel: Subject, source: Path, text: str, factor: int, wrapper: float) -> Row:
    arguments = shlex.split(text)
    if "-L" in arguments or ";" in text:
        arguments = ["-s", str(source), *arguments]
    # perf allocates room for this many sites up front, so it gets a smaller limit.
    glob = "-D" in arguments and "*" in text
    ours, perf = kernel.timer.medians(
        kernel.probe_command(*(EVERY_SITE if glob else ()), *arguments),
        [PERF, "-k", kernel.path, *(("--max-probes", "20000") if glob else ()), *arguments],
        peer_may_fail=True,
    )
    seconds = perf.seconds - wrapper
    # perf abandons a query at its first awkward site; its time is then a lower bound.
    peer = f"perf {duration(seconds)}" + (", then fails" if perf.status else "")
    ratio = seconds / ours.seconds
    return Row(f"`{text}`", duration(ours.seconds), peer, ratio, FASTER, Target("at least", factor))
