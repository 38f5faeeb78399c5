"""Function bodies and inline instances, with their parameters' types and location lists."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from .dump import RANGE, Die, read_units
from .elf import Elf

ALIASES = {"typedef", "const_type", "volatile_type", "restrict_type", "atomic_type"}


class Point(NamedTuple):
    """Views order the source states that share one address."""

    address: int
    view: int


class Key(NamedTuple):
    entry: int
    view: int
    function: str
    inlined: bool


class Location(NamedTuple):
    start: Point
    end: Point
    expression: str


@dataclass(frozen=True)
class Parameter:
    name: str
    size: int | None
    # None for an enum, which C lets a reader print either way.
    signed: bool | None
    locations: list[Location]


@dataclass(frozen=True)
class Instance:
    key: Key
    # False when every address range is empty: it has an entry but no instruction of its own.
    has_code: bool
    call_lines: tuple[int, ...]
    # The entry of the out-of-line body that holds it, and that body's frame base.
    body: int
    frame_base: list[Location]
    parameters: list[Parameter]


def expressions_at(locations: list[Location], point: Point) -> list[str]:
    return [entry.expression for entry in locations if entry.start <= point < entry.end]


def backdate(instance: Instance) -> None:
    """Let a parameter with no location at the entry view take one that starts at the next view.

    GCC binds the parameters that it removed from a clone there, before the first statement's
    marker. A location that starts later still can be an assignment to the parameter.
    """
    entry = Point(instance.key.entry, instance.key.view)
    following = Point(entry.address, entry.view + 1)
    for parameter in instance.parameters:
        if not expressions_at(parameter.locations, entry):
            bound = [each for each in parameter.locations if each.start == following < each.end]
            parameter.locations.extend(each._replace(start=entry) for each in bound)


def skip_hooks(instance: Instance, elf: Elf) -> None:
    """clang starts a parameter's list after the ftrace site, which changes no register."""
    entry = Point(instance.key.entry, 0)
    own_code = Point(elf.after_hooks(entry.address), 0)
    for parameter in instance.parameters:
        if not expressions_at(parameter.locations, entry):
            first = [each for each in parameter.locations if entry < each.start <= own_code]
            parameter.locations.extend(each._replace(start=entry) for each in first[:1])


def sample_instances(elf: Elf, count: int, seed: int) -> list[Instance]:
    units = elf.units()
    chosen = random.Random(seed).sample(units, min(count, len(units)))
    return [
        instance
        for unit in read_units(elf, chosen)
        for die in unit.dies.values()
        if die.tag in ("subprogram", "inlined_subroutine") and (instance := _instance(elf, die))
    ]


def _ranges(die: Die) -> list[tuple[int, int]]:
    if (low := die.number("low_pc")) is not None:
        return [(low, die.number("high_pc") or low)]
    listed = RANGE.findall(die.attributes.get("ranges", ""))
    return [(int(low, 0), int(high, 0)) for low, high, _ in listed]


def _entry(die: Die) -> int:
    return die.number("entry_pc") or next((low for low, _ in _ranges(die)), 0)


def _instance(elf: Elf, die: Die) -> Instance | None:
    if not _ranges(die) or not elf.is_code(_entry(die)):
        return None
    body, call_lines = die, []
    while body.tag != "subprogram" and body.parent:
        if body.tag == "inlined_subroutine":
            call_lines.append(body.number("call_line") or 0)
        body = body.parent
    return Instance(
        Key(_entry(die), die.number("GNU_entry_view") or 0, die.name(), die is not body),
        any(low < high for low, high in _ranges(die)),
        tuple(call_lines),
        _entry(body),
        _locations(elf, body, "frame_base"),
        [
            Parameter(child.name(), *_shape(child), _locations(elf, child, "location"))
            for child in die.children
            if child.tag == "formal_parameter" and child.name()
        ],
    )


def _shape(parameter: Die) -> tuple[int | None, bool | None]:
    kind = parameter.holder("type").follow("type")
    while kind and kind.tag in ALIASES:
        kind = kind.follow("type")
    if kind is None:
        return None, False
    if kind.tag == "pointer_type":
        return 8, False
    signed = kind.attributes.get("encoding", "").startswith("DW_ATE_signed")
    return kind.number("byte_size"), None if kind.tag == "enumeration_type" else signed


def _locations(elf: Elf, die: Die, attribute: str) -> list[Location]:
    text = die.attributes.get(attribute) or _constant(die)
    if not text:
        return []
    if not text.startswith(("0x", "indexed")):
        return [Location(Point(0, 0), Point(1 << 64, 0), text)]
    views = _views(elf, die)
    return [
        Location(Point(int(low, 0), next(views)), Point(int(high, 0), next(views)), expression)
        for low, high, expression in RANGE.findall(text)
    ]


def _constant(die: Die) -> str:
    """DW_AT_const_value, as the expression that means the same."""
    text = die.holder("const_value").attributes.get("const_value", "")
    if text.startswith("<"):
        size, *data = text.split()
        return f"DW_OP_implicit_value {size.strip('<>')} " + " ".join(f"0x{b}" for b in data)
    return text and f"DW_OP_consts {text}, DW_OP_stack_value"


def _views(elf: Elf, die: Die) -> Iterator[int]:
    """llvm-dwarfdump does not print views. They are two ULEB128s for each list entry."""
    offset = die.number("GNU_locviews")
    if offset is None:
        yield from repeat(0)
    value = shift = 0
    for byte in elf.contents(".debug_loclists" if die.unit.version >= 5 else ".debug_loc")[offset:]:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0
