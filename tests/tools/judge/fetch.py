"""What the kernel records for a kprobe argument on a machine state."""

import re

from .elf import Elf
from .machine import WORD, Machine, signed, truncate

NUMBER = r"(?:0x[0-9a-fA-F]+|0|[1-9]\d*)"  # No leading zero: the kernel would read octal.
DEREFERENCE = re.compile(rf"([+-]{NUMBER})\((.+)\)")
SYMBOL = re.compile(rf"([A-Za-z_][\w.]*)([+-]{NUMBER})?")


class BadFetch(Exception):
    """The text has no single meaning to a kernel."""


def resolve(place: str, elf: Elf) -> int:
    """The link-time address of SYMBOL+OFFSET."""
    found = SYMBOL.fullmatch(place)
    addresses = elf.symbols.get(found[1], set()) if found else set()
    if found is None or len(addresses) != 1:
        raise BadFetch(f"{place} names {len(addresses)} addresses")
    return (min(addresses) + int(found[2] or "0", 0)) & WORD


def record(fetch: str, size: int, machine: Machine, elf: Elf) -> int:
    """The `size` bytes that the fetch stores, as an unsigned number."""
    if found := DEREFERENCE.fullmatch(fetch):
        # The kernel keeps the offset in an int and says nothing when it does not fit.
        offset = signed(int(found[1], 0), 4)
        return machine.load(record(found[2], 8, machine, elf) + offset, size)
    if fetch.startswith("%") and fetch[1:] in elf.registers:
        return truncate(machine.register(elf.registers.index(fetch[1:])), size)
    if re.fullmatch(rf"\\[+-]?{NUMBER}", fetch):
        return truncate(int(fetch[1:], 0), size)
    if re.fullmatch(rf"@{NUMBER}", fetch):
        return machine.load(int(fetch[1:], 0), size)
    if found := re.fullmatch(r"this_cpu_ptr\(@(.+)\)", fetch):
        # GCC writes this CPU's copy of a variable as the plain address in the per-CPU section.
        address = resolve(found[1], elf)
        if not elf.sections[".data..percpu"].holds(address):
            raise BadFetch(f"{found[1]} is not per-CPU data")
        return truncate(machine.relocate(address), size)
    if fetch.startswith("@"):
        return machine.load(machine.relocate(resolve(fetch[1:], elf)), size)
    if found := re.fullmatch(r"\$stack(\d*)", fetch):
        return record(f"+{8 * int(found[1])}(%sp)" if found[1] else "%sp", size, machine, elf)
    raise BadFetch(f"cannot read {fetch}")
