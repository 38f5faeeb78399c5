"""Lookups and scans through each view, in the stock sqlite3 shell, and joins in `probedex sql`.

The cases are in sql.toml.
"""

import os
import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from indexing import time_row
from measure import Word, output
from subject import Subject
from table import Row, Target, attempt, duration

CASES = tomllib.loads(Path(__file__).with_name("sql.toml").read_text())
# In a smaller view the shell's start-up, not the scan, sets the rate.
MIN_ROWS_TO_RATE = 20_000
TYPICAL_KEY = """
    WITH keys AS (
        SELECT {column} AS value, count(*) AS n FROM {view} WHERE {column} IS NOT NULL GROUP BY 1)
    SELECT quote(value) FROM keys ORDER BY n, value LIMIT 1 OFFSET (SELECT count(*) / 2 FROM keys)
"""


def views(subject: Subject) -> Iterator[Row]:
    for view, columns in CASES["views"].items():
        for column in columns:
            work = f"`{view}` by `{column}`"
            yield attempt(work, partial(_lookup, subject, work, view, column))
        work = f"`{view}`, full scan"
        yield attempt(work, partial(_scan, subject, work, view, columns[0]))
    for work, query in CASES["joins"].items():
        yield attempt(work, partial(_join, subject, work, query))


def _shell(subject: Subject, query: str) -> list[Word]:
    return ["sqlite3", "-init", os.devnull, "-readonly", subject.index, query]


def _lookup(subject: Subject, work: str, view: str, column: str) -> Row:
    key = output(*_shell(subject, TYPICAL_KEY.format(view=view, column=column))).strip()
    if not key:
        return Row(work, "no rows")
    query = CASES["lookup"].format(view=view, column=column, key=key)
    ours, idle = subject.timer.medians(_shell(subject, query), _shell(subject, "SELECT 1"))
    return time_row(work, ours, "`SELECT 1`", idle, 3)


def _scan(subject: Subject, work: str, view: str, column: str) -> Row:
    rows = int(output(*_shell(subject, f"SELECT count(*) FROM {view}")))
    cost = subject.timer.median(*_shell(subject, CASES["scan"].format(view=view, column=column)))
    ours = f"{rows:,} rows in {duration(cost.seconds)}"
    if rows < MIN_ROWS_TO_RATE:
        return Row(work, ours)
    return Row(work, ours, "", rows / cost.seconds / 1e6, " M rows/s", Target("at least", 1))


def _join(subject: Subject, work: str, query: str) -> Row:
    rows = f"SELECT count(*) FROM ({CASES['some_functions']}) f {query}"
    command: list[Word] = [subject.binary, "sql", subject.index, rows]
    count = int(output(*command).split()[-1])
    return Row(work, f"{count:,} rows in {duration(subject.timer.median(*command).seconds)}")
