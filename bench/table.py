"""Rows, their targets, and Markdown."""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from measure import Failed

COMPARE = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}
TIMES = "\N{MULTIPLICATION SIGN}"
FASTER = f"{TIMES} faster"


class Target(NamedTuple):
    relation: str
    limit: float


class Row(NamedTuple):
    work: str
    ours: str = ""
    peer: str = ""
    figure: float | None = None
    unit: str = TIMES
    target: Target | None = None
    failed: bool = False

    def result(self) -> str:
        if self.failed:
            return "**failed**"
        if self.target is None or self.figure is None:
            return ""
        relation, limit = self.target
        return "met" if COMPARE[relation](self.figure, limit) else "**missed**"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1e3:.2f} ms"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def attempt(work: str, row: Callable[[], Row]) -> Row:
    """One failing command costs its own row and not the rest of the table."""
    try:
        return row()
    except (Failed, OSError) as error:
        return Row(work, str(error), failed=True)


def print_table(title: str, rows: Iterable[Row]) -> bool:
    """Print each row as it is measured. True if none missed its target or failed."""
    print(f"\n### {title}\n\n| Work | probedex | Peer | Figure | Target | Result |")
    print("|---|---|---|---|---|---|")
    met = True
    try:
        for row in rows:
            _print_row(row)
            met &= row.result() in ("", "met")
    except (Failed, OSError) as error:
        _print_row(Row("The rest of this table", str(error), failed=True))
        return False
    return met


def _print_row(row: Row) -> None:
    figure = target = ""
    if row.figure is not None:
        figure = f"{row.figure:,.{0 if row.figure >= 100 else 2}f}{row.unit}"
    if row.target:
        target = f"{row.target.relation} {row.target.limit:.3g}{row.unit}"
    cells = row.work, row.ours, row.peer, figure, target, row.result()
    print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|", flush=True)
