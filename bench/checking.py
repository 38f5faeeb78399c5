"""`probedex check` with many specs and indexes, against the time to index one kernel."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from measure import Failed, Word, output
from subject import TOOLS, Subject
from table import Row, Target, attempt, duration

SPECS = 1000
INDEXES = 10
# From the oldest to the newest, so that functions are renamed and inlined along the way.
RELEASES = ["5.10", "6.1", "6.12", "newest"]


def against_indexing(subject: Subject) -> Iterator[Row]:
    indexes = _indexes(subject)
    names = output(subject.binary, "probe", "-k", indexes[0], "-F").split()
    plain = [name for name in names if name.isidentifier()]
    spread = plain[:: max(len(plain) // SPECS, 1)][:SPECS]
    cases = {
        "functions of the oldest, with `$params`": [f"{name} $params" for name in spread],
        "names that none has": [f"{name}_lost $params" for name in spread],
    }
    for what, specs in cases.items():
        work = f"{SPECS:,} specs on {INDEXES} indexes: {what}"
        yield attempt(work, partial(_check, subject, work, specs, indexes))
    for index in indexes:
        index.unlink()


def _indexes(subject: Subject) -> list[Path]:
    """Each is a file of its own, though the releases repeat."""
    indexes = [subject.scratch / f"check-{number}.db" for number in range(INDEXES)]
    for index, release in zip(indexes, RELEASES, strict=False):
        vmlinux = Path(output(TOOLS / "corpus", release).strip()) / "vmlinux"
        subject.timer.once(subject.binary, "index", vmlinux, "-o", index)
    originals = islice(cycle(indexes[: len(RELEASES)]), INDEXES - len(RELEASES))
    for original, copy in zip(originals, indexes[len(RELEASES) :], strict=True):
        shutil.copyfile(original, copy)
    return indexes


def _check(subject: Subject, work: str, specs: list[str], indexes: list[Path]) -> Row:
    spec_file = subject.scratch / "check-specs"
    spec_file.write_text("\n".join(specs))
    command: tuple[Word, ...] = (subject.binary, "check", "--specs", spec_file, *indexes)
    # Some specs fail on some kernels, so the check has to be allowed to.
    indexing, ours = subject.timer.medians(
        subject.index_command("timed.db"), command, peer_may_fail=True
    )
    if ours.status and "checks failed" not in ours.stderr:
        raise Failed(command, ours.status, ours.stderr)
    ratio = ours.seconds / indexing.seconds
    peer = f"{duration(indexing.seconds)} to index"
    return Row(work, duration(ours.seconds), peer, ratio, target=Target("at most", 1))
