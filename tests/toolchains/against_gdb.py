"""Runs inside gdb, and reads each value twice at a probe: by the probe's fetch, and from the DWARF.

The working folder has `sites`, a JSON list of the sites that probedex prints. The program is
stopped at its first instruction. `answers` gets a JSON list that has, for each value that gdb can
read too, its `function` and `expression`, and what was `fetched` and `expected`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gdb

sys.path.insert(0, str(Path(__file__).parent))
from uprobes import DEFINITION, Image, Probe

HITS_OF_A_SITE = 2
REFERENCES = gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF
NUMBERS = (
    gdb.TYPE_CODE_INT,
    gdb.TYPE_CODE_PTR,
    gdb.TYPE_CODE_ENUM,
    gdb.TYPE_CODE_BOOL,
    gdb.TYPE_CODE_CHAR,
)


def variable(name: str) -> Any:
    """A variable of the function whose body the program is in, not of a copy inlined there."""
    frame = gdb.newest_frame()
    while frame.type() == gdb.INLINE_FRAME:
        frame = frame.older()
    return frame.read_var(name)


def by_gdb(expression: str, kind: str) -> str | None:
    value = variable(expression.removesuffix(":string"))
    if value.type.strip_typedefs().code in REFERENCES:
        value = value.referenced_value()
    if kind == "string":
        return str(value["_M_dataplus"]["_M_p"].string())
    # A reference to a class is recorded as an address.
    number = int(value if value.type.strip_typedefs().code in NUMBERS else value.address)
    return str(number if kind[0] == "s" else number % (1 << int(kind[1:])))


def compare(site: dict[str, Any], probe: Probe) -> list[dict[str, str | None]]:
    answers = []
    for argument in site["arguments"]:
        try:
            expected = by_gdb(argument["expression"], argument["type"])
        except (gdb.error, TypeError, ValueError):
            continue
        try:
            fetched = probe.value(argument["fetch"], argument["type"])
        except gdb.MemoryError:
            fetched = "(fault)"
        answers.append(
            {
                "function": site["function"],
                "expression": argument["expression"],
                "fetched": fetched,
                "expected": expected,
            }
        )
    return answers


def main() -> None:
    sites = json.loads(Path("sites").read_text())
    image = Image(DEFINITION.findall(sites[0]["definition"])[0][1])
    at: dict[int, list[dict[str, Any]]] = {}
    for site in sites:
        offset = DEFINITION.findall(site["definition"])[0][2]
        at.setdefault(image.address(int(offset, 16)), []).append(site)
    stops = {address: gdb.Breakpoint(f"*{address:#x}", internal=True) for address in at}
    answers = []
    gdb.execute("continue", to_string=True)
    while gdb.selected_inferior().pid:
        here = gdb.newest_frame().pc()
        for site in at[here]:
            answers += compare(site, Probe(0, image, ""))
        if stops[here].hit_count == HITS_OF_A_SITE:
            stops[here].delete()
        gdb.execute("continue", to_string=True)
    Path("answers").write_text(json.dumps(answers))


gdb.execute("set breakpoint always-inserted on")
main()
