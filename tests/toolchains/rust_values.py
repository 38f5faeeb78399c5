"""Reads the parameters of Rust functions as gdb and rustc's own printers see them.

The working folder has `addresses`, one link-time address on each line. For each that is hit at
most a few times, `seen.json` gets its number and the values of its first hit. Each value has a
path such as `mode.Search.0`, and the value of an enum is the name of its variant.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import gdb

MOST_HITS, MOST_ELEMENTS, LONGEST_TEXT, DEEPEST = 3, 4, 4096, 8


def is_enum(struct: gdb.Type) -> bool:
    """gdb has resolved it to the hidden tag, and the one variant that is active."""
    fields = struct.fields()
    return len(fields) == 2 and bool(fields[0].artificial)


def parts(value: gdb.Value, path: str) -> Iterator[tuple[str, gdb.Value | str]]:
    """The text of `value`, or the values that it is made of."""
    own, printer = value.type.strip_typedefs(), gdb.default_visualizer(value)
    hint = printer.display_hint() if hasattr(printer, "display_hint") else None
    if hint == "string":
        text = printer.to_string()
        if text.length <= LONGEST_TEXT:
            memory = gdb.selected_inferior().read_memory
            yield (
                path,
                "text " + (bytes(memory(text.address, text.length)) if text.length else b"").hex(),
            )
    elif hint == "array" and "VecDeque" not in str(own):
        for number, (_, element) in zip(range(MOST_ELEMENTS), printer.children(), strict=False):
            yield f"{path}.{number}", element
    elif own.code == gdb.TYPE_CODE_STRUCT and is_enum(own):
        variant = own.fields()[1]
        yield path, f"variant {variant.name}"
        yield f"{path}.{variant.name}", value[variant]
    # If the tag is optimised out, gdb leaves all the variants in.
    elif own.code == gdb.TYPE_CODE_STRUCT and all(field.name for field in own.fields()):
        for field in own.fields():
            yield f"{path}.{field.name.removeprefix('__')}", value[field]
    elif own.code == gdb.TYPE_CODE_PTR and str(own).startswith(("&", "*mut ")):
        yield path, value.dereference()
    elif own.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM):
        yield path, f"number {int(value)}"


def flatten(value: gdb.Value, path: str, found: dict[str, str], depth: int = 0) -> None:
    try:
        for name, part in parts(value, path):
            if isinstance(part, str):
                found[name] = part
            elif depth < DEEPEST:
                flatten(part, name, found, depth + 1)
    except (gdb.error, OverflowError):
        pass  # It is optimised out, or points nowhere.


def parameters() -> dict[str, str]:
    frame = gdb.newest_frame()
    while frame.type() == gdb.INLINE_FRAME:
        frame = frame.older()
    block = frame.block()
    while block.function is None:
        block = block.superblock
    found: dict[str, str] = {}
    for symbol in block:
        if symbol.is_argument:
            flatten(symbol.value(frame), symbol.name, found)
    return found


def main() -> None:
    gdb.execute("starti", to_string=True)
    mappings = gdb.execute("info proc mappings", to_string=True).splitlines()
    bias = next(int(line.split()[0], 16) for line in mappings if line.endswith("/app"))
    addresses = [bias + int(word, 16) for word in Path("addresses").read_text().split()]
    stops = {address: gdb.Breakpoint(f"*{address:#x}", internal=True) for address in addresses}
    seen: dict[int, dict[str, str]] = {}
    gdb.execute("continue", to_string=True)
    while gdb.selected_inferior().pid:
        here = gdb.newest_frame().pc()
        if here not in seen:
            seen[here] = parameters()
        elif stops[here].hit_count > MOST_HITS:
            stops[here].delete()
            del seen[here]
        gdb.execute("continue", to_string=True)
    numbered = [(number, seen[at]) for number, at in enumerate(addresses) if at in seen]
    Path("seen.json").write_text(json.dumps(numbered))


gdb.execute("set breakpoint always-inserted on")
main()
