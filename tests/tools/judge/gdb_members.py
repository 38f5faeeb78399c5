"""Runs inside gdb, for members.py. Writes one JSON object for each sampled member path:

struct        the struct's name, and struct_size its bytes, to tell namesakes apart
path          as in C after "s.", such as a.b[2].c; anonymous members add no step
bit_offset    from the start of the struct
bit_size      the width of a bitfield, otherwise 0
size          the bytes of the member's declared type; 0 for a flexible array
"""

import json
import os
import random
import re
from pathlib import Path
from typing import Any

import gdb

AGGREGATES = gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION
# How often a path goes on into a named aggregate or an array, rather than ending at it.
DESCEND = 0.8


def walk(struct: Any, rng: random.Random) -> dict[str, Any] | None:
    kind, path, offset, bits, anonymous = struct, "", 0, 0, True
    while anonymous or rng.random() < DESCEND:
        if kind.code in AGGREGATES and kind.fields():
            field = rng.choice(kind.fields())
            anonymous = not field.name
            path += "" if anonymous else f".{field.name}"
            kind, offset, bits = field.type.strip_typedefs(), offset + field.bitpos, field.bitsize
        elif kind.code == gdb.TYPE_CODE_ARRAY:
            index = rng.randrange(kind.range()[1] + 1 if kind.sizeof else 4)
            kind = kind.target().strip_typedefs()
            path, offset = f"{path}[{index}]", offset + 8 * index * kind.sizeof
        else:
            break
    if anonymous:
        return None
    return {
        "struct": struct.tag,
        "struct_size": struct.sizeof,
        "path": path.removeprefix("."),
        "bit_offset": offset,
        "bit_size": bits,
        "size": kind.sizeof,
    }


def struct_names() -> list[str]:
    listing = gdb.execute("info types", to_string=True)
    return sorted(set(re.findall(r"\tstruct (\w+);", listing)))


def main() -> None:
    request = json.loads(os.environ["MEMBERS_REQUEST"])
    rng = random.Random(request["seed"])
    names = struct_names()
    rows: set[str] = set()
    # Bounded, since a small file may have fewer paths than were asked for.
    for _ in range(50 * request["count"]):
        if len(rows) == request["count"]:
            break
        if row := walk(gdb.lookup_type(f"struct {rng.choice(names)}"), rng):
            rows.add(json.dumps(row) + "\n")
    Path(request["output"]).write_text("".join(sorted(rows)))


if __name__ == "__main__":
    main()
