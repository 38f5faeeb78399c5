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
RECORDS = gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION


def frame_of(site: dict[str, Any]) -> Any:
    """The frame of the site's function. Other functions can be inlined at the same address."""
    frames = [gdb.newest_frame()]
    while frames[-1].type() == gdb.INLINE_FRAME:
        frames.append(frames[-1].older())
    return frames[-1 - len(site["callers"])]


def by_gdb(frame: Any, expression: str, kind: str) -> str:
    name, _, part = expression.removesuffix(":string").partition(".")
    value = frame.read_var(name)
    is_reference = value.type.strip_typedefs().code in REFERENCES
    if is_reference:
        value = value.referenced_value()
    if kind == "string":
        return str(value["_M_dataplus"]["_M_p"].string())
    if part:
        value = value["_M_dataplus"]["_M_p"] if part == "data" else value["_M_string_length"]
    elif value.type.strip_typedefs().code in RECORDS:
        # A class is recorded as its address if there is a reference to it, and else as its bytes.
        word = gdb.lookup_type({"8": "char", "16": "short", "32": "int", "64": "long"}[kind[1:]])
        value = value.address if is_reference else value.address.cast(word.pointer()).dereference()
    number = int(value)
    return str(number if kind[0] == "s" else number % (1 << int(kind[1:])))


def compare(site: dict[str, Any], probe: Probe) -> list[dict[str, str]]:
    answers = []
    for argument in site["arguments"]:
        try:
            expected = by_gdb(frame_of(site), argument["expression"], argument["type"])
        except (gdb.error, AttributeError, LookupError, ValueError):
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
    # gdb hides the frame of an inlined copy that starts at an internal breakpoint.
    stops = {address: gdb.Breakpoint(f"*{address:#x}") for address in at}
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
