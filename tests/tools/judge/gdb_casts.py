"""Runs inside gdb, for members.py. Writes one JSON object for each sampled path through casts:

expression    as probedex takes it, with START for the void pointer that it starts from
structs       the tags that it names
offsets       the bytes that are added before each pointer on the way is loaded
bit_offset    of the last member, from the last of those pointers
bits          the width of the last member

gdb has no memory to load pointers from, so it evaluates each stretch from a made-up address.
"""

import json
import os
import random
import sys
from pathlib import Path
from typing import Any

import gdb

sys.path.insert(0, str(Path(__file__).parent.parent))
from judge.gdb_members import struct_names, walk

ADDRESS = 1 << 40
SCALARS = gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_BOOL
# gdb takes no subscript on some arrays of length 0, and cannot add to a pointer to a struct
# of size 0.
GDB_LIMITS = "no such vector element", "pointer math on incomplete type"


def convert(tag: str, other: str, rng: random.Random) -> tuple[str, str] | None:
    """A way to make a pointer to `tag` of {}: in probedex's language, and in plain C for gdb."""
    member = walk(gdb.lookup_type(f"struct {tag}"), rng)
    if not member or member["bit_size"]:
        return None
    cast, path = f"(struct {tag} *)", member["path"]
    container = f"({cast}((char *){{}} - (long)&({cast}0)->{path}))"
    after = f"({cast}((char *){{}} + ((sizeof(struct {other}) + 31) & ~31)))"
    element = f"({cast}{{}} + {rng.randrange(-3, 4)})"
    return rng.choice(
        [
            (f"({cast}{{}})", f"({cast}{{}})"),
            (f"({tag})({{}})", f"({cast}{{}})"),
            (f"container_of((void *){{}}, struct {tag}, {path})", container),
            (f"({tag},{path})({{}})", container),
            (after, after),
            (element, element),
        ]
    )


def distance(pointer: str) -> int:
    return int(gdb.parse_and_eval(f"(long){pointer}")) - ADDRESS


def path_through_casts(names: list[str], rng: random.Random) -> dict[str, Any] | None:
    expression, structs = "START", []
    offsets: list[int] = []
    while True:
        tag, other = rng.choice(names), rng.choice(names)
        forms, member = convert(tag, other, rng), walk(gdb.lookup_type(f"struct {tag}"), rng)
        if not forms or not member:
            return None
        pointer = forms[1].format(f"{ADDRESS}L")
        expression = f"{forms[0].format(expression)}->{member['path']}"
        structs += [tag, other]
        last = (
            gdb.parse_and_eval(f"({pointer}->{member['path']})") if not member["bit_size"] else None
        )
        code = last.type.strip_typedefs().code if last is not None else gdb.TYPE_CODE_INT
        if code not in SCALARS or member["size"] > 8:
            return None
        if last is None:
            bit_offset = 8 * distance(pointer) + member["bit_offset"]
        else:
            bit_offset = 8 * distance(f"&{pointer}->{member['path']}")
        if code != gdb.TYPE_CODE_PTR or len(offsets) == 2 or rng.random() < 0.2:
            return {
                "expression": expression,
                "structs": structs,
                "offsets": offsets,
                "bit_offset": bit_offset,
                "bits": member["bit_size"] or 8 * member["size"],
            }
        offsets.append(bit_offset // 8)


def main() -> None:
    request = json.loads(os.environ["MEMBERS_REQUEST"])
    rng, names = random.Random(request["seed"]), struct_names()
    gdb.execute("set language c")
    rows: list[str] = []
    for _ in range(50 * request["count"]):
        if len(rows) == request["count"]:
            break
        try:
            row = path_through_casts(names, rng)
        except gdb.error as error:
            if not any(limit in str(error) for limit in GDB_LIMITS):
                raise
            continue
        if row:
            rows.append(json.dumps(row) + "\n")
    Path(request["output"]).write_text("".join(rows))


main()
