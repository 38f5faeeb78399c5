"""Every interface on inputs other than a vmlinux, to find the one that lags."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import sql
from measure import Failed, Word, output
from subject import EVERY_SITE, Subject
from table import Row, attempt, duration, megabytes

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
MODULE = "fs/xfs/xfs.ko"
SPECS = 1000


def inputs(kernel: Path, programs: list[Path]) -> list[tuple[Path, str]]:
    """Each file, with the flag that names it."""
    module = kernel / "modules-debug" / MODULE
    return [(module, "-m"), *((program.absolute(), "-x") for program in [LIBC, *programs])]


def interfaces(subject: Subject) -> Iterator[Row]:
    size, cost = subject.index.stat().st_size, subject.indexing
    yield Row("Index: time", duration(cost.seconds))
    yield Row("Index: peak memory", megabytes(cost.memory))
    yield Row("Index: size", megabytes(size))

    specs = [f"{name} $params" for name in _probeable_functions(subject)]
    # Named events, since a small input has to repeat its functions.
    lines = [f"e{n}={spec}\n" for n, spec in enumerate(islice(cycle(specs), SPECS))]
    spec_file = subject.scratch / "specs"
    spec_file.write_text("".join(lines))
    one = specs[len(specs) // 2]
    cases: dict[str, list[Word]] = {
        f"`-D '{one}'`": ["-D", one],
        f"`--json -D '{one}'`": ["--json", "-D", one],
        "`-D '* $params'`": ["-D", "* $params"],
        "`--json -D '* $params'`": ["--json", "-D", "* $params"],
        f"`--specs`, {SPECS:,} lines": ["--specs", spec_file],
    }
    for work, arguments in cases.items():
        yield attempt(work, partial(_probe, subject, work, arguments))
    yield from sql.views(subject)


def _probe(subject: Subject, work: str, arguments: list[Word]) -> Row:
    return Row(work, duration(subject.probe(*EVERY_SITE, *arguments).seconds))


def _probeable_functions(subject: Subject) -> list[str]:
    """An even spread of the names that have a site and need no quoting in a spec."""
    command = subject.binary, "probe", subject.flag, subject.index, *EVERY_SITE
    answer = json.loads(output(*command, "--no-inlines", "--json", "-D", "*"))
    found = {site["function"] for probe in answer["probes"] for site in probe["sites"]}
    names = sorted(name for name in found if name.replace("::", "_").isidentifier())
    if not names:
        raise Failed(command, 0, "no function with a plain name can be probed")
    return names[:: max(len(names) // SPECS, 1)]
