"""Find a fetch for a DWARF expression, as proof that leaving the parameter out was needless."""

from typing import NamedTuple

from .elf import Elf
from .expression import BINARY, UNARY, NoValue, Op, evaluate
from .machine import MACHINES, WORD, signed

PURE = {"const", "piece", "stack_value", *UNARY, *BINARY}
LINKED = "@"


class Sum(NamedTuple):
    """A fetch plus a constant. A `base` of LINKED makes `offset` a link-time address."""

    base: str
    offset: int


def is_constant(ops: list[Op]) -> bool:
    return all(op.name in PURE for op in ops) and Op("stack_value") in ops


def witness(ops: list[Op], size: int, elf: Elf) -> tuple[str, int] | None:
    """A fetch of the whole value and how many bytes it takes, if there is a plain one."""
    if size not in (1, 2, 4, 8):
        return None
    try:
        if is_constant(ops):
            return f"\\{evaluate(ops, size, MACHINES[0])}", size
        match ops[:-1] if ops[-1] == Op("piece", size) else ops:
            case [Op("reg", number)]:
                return _register(number, elf), size
            case [*address, Op("deref", width), Op("stack_value")] if width in (1, 2, 4, 8):
                return _load(_sum(address, elf), elf), min(width, size)
            case [*computation, Op("stack_value")]:
                base, offset = _sum(computation, elf)
                return (base, size) if base != LINKED and offset == 0 else None
            case address:
                return _load(_sum(address, elf), elf), size
    except NoValue:
        return None


def _register(number: int, elf: Elf) -> str:
    if number >= len(elf.registers):
        raise NoValue("not a general register")
    return f"%{elf.registers[number]}"


def _sum(ops: list[Op], elf: Elf) -> Sum:
    match ops:
        case [Op("breg", number, offset)]:
            return Sum(_register(number, elf), offset & WORD)
        case [Op("addr", number)]:
            return Sum(LINKED, number)
        case [*rest, Op("const", number), Op("plus" | "minus" as name)]:
            base, offset = _sum(rest, elf)
            return Sum(base, BINARY[name](offset, number) & WORD)
        case [*rest, Op("deref", 8)]:
            return Sum(_load(_sum(rest, elf), elf), 0)
    raise NoValue("needs arithmetic")


def _load(address: Sum, elf: Elf) -> str:
    base, offset = address
    if base == LINKED and elf.is_shared_data(offset) and "_stext" in elf.symbols:
        return f"@_stext{offset - min(elf.symbols['_stext']):+}"
    if base != LINKED and signed(offset) == signed(offset, 4):
        return f"{signed(offset):+}({base})"
    raise NoValue("out of a fetch's reach")
