"""Does in gdb what a kernel does with uprobe definitions, and reads no DWARF.

The working folder has `definitions`, one on each line. The program is stopped at its first
instruction. Each hit is written to `hits` as the definition's number, then NAME=VALUE words.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import gdb

DEFINITION = re.compile(r"([pr]):\S+ (\S+):(0x[0-9a-f]+)(?:\(\w+\))?(.*)")
# By ELF machine: gdb's names for the kernel's registers, the return address, the result.
MACHINES: dict[int, tuple[str, str | Callable[[re.Match[str]], str], str, str]] = {
    3: (r"^(..)$", r"e\1", "*(unsigned *)$sp", "$eax"),
    21: (r"^gpr", "r", "$lr", "$r3"),
    22: (r"^$", "", "$r14", "$r2"),
    40: (r"^[fi]p$", lambda name: {"fp": "r11", "ip": "r12"}[name[0]], "$lr", "$r0"),
    62: (r"^([a-z]{2})$", r"r\1", "*(unsigned long *)$sp", "$rax"),
    183: (r"^$", "", "$x30", "$x0"),
    243: (r"^$", "", "$ra", "$a0"),
}
# The program counter of a uprobe is the probed instruction, as gdb's is at a breakpoint.
ALIASES = {"$stack": "$sp", "%epc": "$pc", "%nip": "$pc"}
MOST_HITS = 2000
PT_LOAD, ET_DYN = 1, 3


class Image:
    """An ELF file in the running program."""

    def __init__(self, path: str) -> None:
        data = Path(path).read_bytes()
        self.word = 4 * data[4]
        self.is_big = data[5] == 2
        order = ">" if self.is_big else "<"
        header, segment = (
            ("HH12xQ14xHH", "I4xQQ8xQ") if self.word == 8 else ("HH8xI10xHH", "III4xI")
        )
        kind, machine, table, stride, count = struct.unpack_from(order + header, data, 16)
        self.segments = [
            struct.unpack_from(order + segment, data, table + stride * n) for n in range(count)
        ]
        self.kernel_name, self.gdb_name, self.return_address, self.result = MACHINES[machine]
        self.bias = load_address(path) if kind == ET_DYN else 0

    def address(self, offset: int) -> int:
        loads = (s for s in self.segments if s[0] == PT_LOAD and s[1] <= offset < s[1] + s[3])
        _, start, address, _ = next(loads)
        return int(self.bias + address + offset - start)

    def evaluate(self, expression: str) -> int:
        return int(gdb.parse_and_eval(f"(unsigned long){expression}"))

    def read(self, address: int, size: int) -> int:
        memory = gdb.selected_inferior().read_memory(address % (1 << 8 * self.word), size)
        return int.from_bytes(bytes(memory), "big" if self.is_big else "little")


def load_address(path: str) -> int:
    """Where `path` is mapped once the loader has run."""
    entry = re.findall(r"AT_ENTRY.*(0x\w+)", gdb.execute("info auxv", to_string=True))[0]
    if int(gdb.parse_and_eval("$pc")) != int(entry, 16):
        gdb.execute(f"tbreak *{entry}")
        gdb.execute("continue")
    mappings = gdb.execute("info proc mappings", to_string=True).splitlines()
    return next(int(line.split()[0], 16) for line in mappings if line.endswith(path))


class Probe:
    def __init__(self, number: int, image: Image, arguments: str) -> None:
        self.number, self.image, self.arguments = number, image, arguments.split()

    def memory_operand(self, fetch: str) -> int | None:
        if fetch.startswith("@+"):
            raise SystemExit(f"kernels disagree on what {fetch} reads")
        if fetch[0] in "+-":
            offset, inner = fetch[:-1].split("(", 1)
            return self.number_of(inner, self.image.word) + int(offset.replace("u", ""))
        return int(fetch[1:], 0) if fetch[0] == "@" else None

    def number_of(self, fetch: str, size: int) -> int:
        address = self.memory_operand(fetch)
        if address is not None:
            return self.image.read(address, size)
        if fetch[0] == "\\":
            return int(fetch[1:], 0)
        if fetch == "$retval":
            return self.image.evaluate(self.image.result)
        if fetch in ALIASES:
            return self.image.evaluate(ALIASES[fetch])
        return self.image.evaluate(
            "$" + re.sub(self.image.kernel_name, self.image.gdb_name, fetch[1:])
        )

    def value(self, fetch: str, kind: str) -> str:
        if kind == "string":
            return str(gdb.parse_and_eval(f"(char *){self.memory_operand(fetch)}").string())
        if array := re.fullmatch(r"(.(\d+))\[(\d+)\]", kind):
            start, stride = self.memory_operand(fetch) or 0, int(array[2]) // 8
            return "/".join(
                self.value(f"@{start + n * stride}", array[1]) for n in range(int(array[3]))
            )
        if kind[0] == "b":
            width, shift, container = map(int, re.split("[@/]", kind[1:]))
            return str(self.number_of(fetch, container // 8) >> shift & (1 << width) - 1)
        bits = int(kind[1:])
        number = self.number_of(fetch, bits // 8) % (1 << bits)
        return str(number - (1 << bits) if kind[0] == "s" and number >> bits - 1 else number)

    def record(self) -> str:
        words = [str(self.number)]
        for argument in self.arguments:
            name, fetch, kind = re.split("[=:]", argument)
            try:
                words.append(f"{name}={self.value(fetch, kind)}")
            except gdb.MemoryError:
                words.append(f"{name}=(fault)")
        return " ".join(words)


def stop_at(address: int) -> None:
    """Under qemu-user, gdb takes a software breakpoint for one on the instruction before."""
    is_emulated = gdb.selected_inferior().connection.type == "remote"
    kind = gdb.BP_HARDWARE_BREAKPOINT if is_emulated else gdb.BP_BREAKPOINT
    gdb.Breakpoint(f"*{address:#x}", kind, internal=True)


def main() -> None:
    images: dict[str, Image] = {}
    at: dict[int, list[tuple[str, Probe]]] = defaultdict(list)
    for number, line in enumerate(Path("definitions").read_text().splitlines()):
        kind, path, offset, arguments = DEFINITION.findall(line)[0]
        image = images.get(path) or images.setdefault(path, Image(path))
        at[image.address(int(offset, 16))].append((kind, Probe(number, image, arguments)))
    for address in at:
        stop_at(address)
    hits: list[str] = []
    returns: dict[int, list[Probe]] = defaultdict(list)
    gdb.execute("continue", to_string=True)
    while gdb.selected_inferior().pid:
        here = int(gdb.parse_and_eval("(unsigned long)$pc"))
        if len(hits) > MOST_HITS:
            raise SystemExit(f"the program is in a loop at {here:#x}")
        if here not in at and here not in returns:
            raise SystemExit(f"the program crashed at {here:#x}")
        hits += [probe.record() for probe in returns[here]]
        returns[here].clear()
        for kind, probe in at.get(here, []):
            if kind == "p":
                hits.append(probe.record())
            else:
                caller = probe.image.evaluate(probe.image.return_address)
                stop_at(caller)
                returns[caller].append(probe)
        gdb.execute("continue", to_string=True)
    Path("hits").write_text("".join(f"{hit}\n" for hit in hits))


if __name__ == "__main__":
    gdb.execute("set breakpoint always-inserted on")
    main()
