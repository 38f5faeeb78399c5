"""The parts of probedex's JSON that the judge reads."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from .instances import Key


class Argument(NamedTuple):
    name: str
    expression: str
    fetch: str
    type: str


class Site(NamedTuple):
    address: int
    place: str
    # None when the site was skipped.
    definition: str | None
    call_lines: tuple[int, ...]
    arguments: list[Argument]
    # The reason for each omitted expression.
    omitted: dict[str, str]


def read_sites(path: Path, entries: set[int]) -> dict[Key, list[Site]]:
    """The probed and skipped sites with one of these entry addresses."""
    sites: dict[Key, list[Site]] = defaultdict(list)

    # Taking each site as it is parsed keeps the other 400,000 out of memory.
    def take(item: dict[str, Any]) -> dict[str, Any] | None:
        if "entry" not in item:
            return item
        entry = int(item["entry"], 16)
        if entry in entries and item.get("module") is None:
            # A clone may go by its symbol, such as f.isra.0; DWARF knows it as f.
            function = item["function"].partition(".")[0]
            sites[Key(entry, item["view"], function, item["inlined"])].append(_site(item))
        return None

    try:
        json.loads(path.read_text(), object_hook=take)
    except KeyError as missing:
        raise ValueError(f"{path}: a site lacks the field {missing}") from None
    return dict(sites)


def _site(item: dict[str, Any]) -> Site:
    return Site(
        int(item["address"], 16),
        item["place"],
        None if "reason" in item else item["definition"],
        tuple(caller["line"] for caller in item.get("callers", [])),
        [Argument(*(each[f] for f in Argument._fields)) for each in item.get("arguments", [])],
        {each["expression"]: each["reason"] for each in item.get("omitted", [])},
    )
