"""Runs inside gdb, and has it evaluate variables on the made-up machine of gdb_stub.py.

The working folder has `questions`, a JSON list. Each has a `function`, a `variable`, an `address`
and `registers` in the order of their DWARF numbers. `answers` gets a JSON list that has, for each,
the variable's `value` and its `size` in bytes, or null if it is not one integer or pointer.
"""

import json
from pathlib import Path
from typing import Any

import gdb

# The DWARF numbers of the registers, in the order of gdb's protocol. The program counter follows.
X86_64 = [0, 3, 2, 1, *range(4, 16)]
ARM64 = list(range(32))
SCALARS = gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_BOOL


def symbols(function: str, variable: str, address: int) -> list[Any]:
    """All variables of that name, in the copies of that function that hold the address."""
    found: list[Any] = []
    own: list[Any] = []
    block = gdb.block_for_pc(address)
    while block is not None and not block.is_static:
        own += [symbol for symbol in block if symbol.name == variable]
        if block.function is not None:
            found += own if block.function.name == function else []
            own = []
        block = block.superblock
    # gdb adds the variables of a function's abstract entry once more, with no location.
    return [symbol for symbol in found if symbol.addr_class != gdb.SYMBOL_LOC_OPTIMIZED_OUT]


def answer(question: dict[str, Any], order: list[int]) -> dict[str, int] | None:
    found = symbols(question["function"], question["variable"], question["address"])
    if len(found) != 1:
        return None
    kind = found[0].type.strip_typedefs()
    if kind.code not in SCALARS or kind.sizeof > 8:
        return None
    # One packet for all, since gdb works out the frame anew after each assignment to a register.
    values = [*(question["registers"][number] for number in order), question["address"]]
    packet = b"".join(value.to_bytes(8, "little") for value in values).hex()
    gdb.execute(f"maintenance packet G{packet}", to_string=True)
    gdb.execute("maintenance flush register-cache", to_string=True)
    try:
        value = int(found[0].value(gdb.newest_frame()))
    except gdb.error:
        return None
    return {"value": value % (1 << 8 * kind.sizeof), "size": kind.sizeof}


def main() -> None:
    is_arm64 = "aarch64" in gdb.selected_inferior().architecture().name()
    order = ARM64 if is_arm64 else X86_64
    stub = Path(__file__).with_name("gdb_stub.py")
    gdb.execute("set osabi none")
    gdb.execute(f"target remote | python3 '{stub}' {len(order) + 1}")
    questions = json.loads(Path("questions").read_text())
    Path("answers").write_text(json.dumps([answer(question, order) for question in questions]))


main()
