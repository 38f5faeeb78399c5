"""What the x86-64 instructions between a moved probe and its proper place change."""

import re

from .dump import output_lines
from .elf import Elf

INSTRUCTION = re.compile(r"\s*[0-9a-f]+:\s+(?:(?:cs|ds|lock)\s+)*(\w+)\s*([^#]*)")
# A comma inside parentheses is part of an address.
COMMA = re.compile(r",(?![^(]*\))")
WRITES_NOTHING = re.compile(r"(cmp|test|bt|nop)[bwlq]?|endbr64")
WRITES_LAST_OPERAND = re.compile(
    r"(mov(?!s[bwlq]$)|cmov|set)\w*"
    r"|(lea|add|adc|sub|sbb|and|or|xor|not|neg|inc|dec|s[ah][lr]|ro[lr]|bswap)[bwlq]?"
)
MEMORY = "memory"


def register_of(operand: str) -> str:
    """The kernel's name for the register that `%eax` or `%r8d` is part of."""
    if numbered := re.match(r"%(r\d+)", operand):
        return numbered[1]
    name = re.sub(r"^%[re]?(?=..)", "", operand)
    return name[0] + "x" if name[1] in "lh" else name[:2]


def changed_by(lines: list[str]) -> set[str] | None:
    """The registers that objdump's `lines` write, and MEMORY. None if they may do anything."""
    changed: set[str] = set()
    for found in filter(None, map(INSTRUCTION.match, lines)):
        mnemonic, operands = found[1], COMMA.split(found[2].strip())
        is_register = re.fullmatch(r"%\w+", operands[-1])
        written = register_of(operands[-1]) if is_register else MEMORY
        if WRITES_LAST_OPERAND.fullmatch(mnemonic) or (mnemonic == "imul" and len(operands) > 1):
            changed.add(written)
        elif mnemonic in ("push", "pop"):
            changed |= {"sp", written if mnemonic == "pop" else MEMORY}
        elif mnemonic in ("cltq", "cwtl"):
            changed.add("ax")
        elif not WRITES_NOTHING.fullmatch(mnemonic):
            return None
    return changed


def changed_between(elf: Elf, one: int, other: int) -> set[str] | None:
    start, stop = f"--start-address={min(one, other):#x}", f"--stop-address={max(one, other):#x}"
    lines = output_lines("objdump", "-d", "--no-show-raw-insn", start, stop, elf.path)
    return changed_by(list(lines))


def survives(fetch: str, changed: set[str]) -> bool:
    used = set(re.findall(r"%(\w+)", fetch.replace("$stack", "%sp")))
    if "(" in fetch or fetch.startswith("@"):
        used.add(MEMORY)
    return not used & changed
