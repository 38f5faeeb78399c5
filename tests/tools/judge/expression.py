"""Parse llvm-dwarfdump's spelling of a DWARF expression and run it on a machine state."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from .machine import WORD, Machine, signed, truncate

OPERATION = re.compile(r"DW_OP_(?:GNU_)?([a-z_]+?)(\d*[us]?)(?: (.*)|\((.*)\))?")
NUMBER = re.compile(r"[+-]?\b(?:0x[0-9a-f]+|\d+)|(?<=\w)[+-]\d+")
REGISTER = re.compile(r"DW_OP_reg(\d+)(?: \w+)?")

UNARY: dict[str, Callable[[int], int]] = {
    "neg": operator.neg,
    "not": operator.invert,
    "abs": lambda a: abs(signed(a)),
}
BINARY: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b, 64),
    "shr": lambda a, b: a >> min(b, 64),
    "shra": lambda a, b: signed(a) >> min(b, 64),
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": lambda a, b: signed(a) < signed(b),
    "le": lambda a, b: signed(a) <= signed(b),
    "gt": lambda a, b: signed(a) > signed(b),
    "ge": lambda a, b: signed(a) >= signed(b),
}


class NoValue(Exception):
    """The expression gives no whole value, or gives it in a way that no fetch can follow."""


class Op(NamedTuple):
    """One operation. All kinds of literal are `const`, and the frame base is a `breg`."""

    name: str
    number: int = 0
    offset: int = 0


class Scope(NamedTuple):
    """What an expression may refer to at one address."""

    frame_base: str | None
    cfa: str | None
    at_function_entry: bool


def parse(text: str, scope: Scope) -> list[Op]:
    return [op for part in text.split(", ") for op in _operation(part, scope)]


def _operation(text: str, scope: Scope) -> list[Op]:
    found = OPERATION.fullmatch(text)
    if found is None:
        raise NoValue(text)
    # "plus" and "abs" end in a letter that is otherwise the sign of a constant.
    name = found[1] if found[2][:1].isdigit() else found[1] + found[2]
    numbers = [int(number, 0) for number in NUMBER.findall(found[3] or "")]
    match name:
        case "reg":
            return [Op("reg", int(found[2]))]
        case "breg":
            return [Op("breg", int(found[2]), numbers[-1])]
        case "lit":
            return [Op("const", int(found[2]))]
        case "const" | "constu" | "consts" if numbers:
            return [Op("const", numbers[0] & WORD)]
        case "implicit_value":
            return [Op("const", int.from_bytes(numbers[1:], "little")), Op("stack_value")]
        case "plus_uconst":
            return [Op("const", numbers[0]), Op("plus")]
        case "deref" | "deref_size":
            return [Op("deref", numbers[0] if numbers else 8)]
        case "call_frame_cfa" if scope.cfa:
            return parse(scope.cfa, scope)
        case "fbreg" if scope.frame_base:
            base = parse(scope.frame_base, scope)
            base = [op._replace(name="breg") if op.name == "reg" else op for op in base]
            return [*base, Op("const", numbers[0] & WORD), Op("plus")]
        case "entry_value" if register := REGISTER.fullmatch(found[4] or ""):
            return [Op("breg" if scope.at_function_entry else "entry_value", int(register[1]))]
    return [Op(name, *numbers[:1])]


def evaluate(ops: list[Op], size: int, machine: Machine) -> int:
    """The object's `size` bytes, as an unsigned number."""
    value = filled = start = 0
    if all(op.name != "piece" for op in ops):
        return _piece(ops, size, machine)
    for end, op in enumerate(ops):
        if op.name == "piece":
            value |= _piece(ops[start:end], op.number, machine) << 8 * filled
            filled, start = filled + op.number, end + 1
    if filled < size or start < len(ops):
        raise NoValue("pieces are missing")
    return truncate(value, size)


def _piece(ops: list[Op], size: int, machine: Machine) -> int:
    match ops:
        case []:
            raise NoValue("a piece is missing")
        case [Op("reg", number)]:
            return truncate(machine.register(number), size)
        case [*computation, Op("stack_value")]:
            return truncate(_run(computation, machine), size)
    return machine.load(_run(ops, machine), size)


def _run(ops: list[Op], machine: Machine) -> int:
    stack: list[int] = []
    for op in ops:
        match op.name:
            case "const":
                stack.append(op.number)
            case "addr":
                stack.append(machine.relocate(op.number))
            case "breg":
                stack.append((machine.register(op.number) + op.offset) & WORD)
            case "entry_value":
                stack.append(machine.register_at_entry(op.number))
            case "deref":
                stack.append(machine.load(stack.pop(), op.number))
            case "dup":
                stack.append(stack[-1])
            case "over":
                stack.append(stack[-2])
            case "swap":
                stack.append(stack.pop(-2))
            case "drop":
                stack.pop()
            case name if name in UNARY:
                stack.append(UNARY[name](stack.pop()) & WORD)
            case name if name in BINARY:
                stack.append(BINARY[name](stack.pop(-2), stack.pop()) & WORD)
            case name:
                raise NoValue(name)
    return stack[-1]
