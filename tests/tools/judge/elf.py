"""The little ELF that the judge needs: sections, symbols, and a copy with fewer units."""

import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
JUMP_ENTRY = struct.Struct("<iiq")
# The first bytes of x86's two-byte no-op and jump.
SHORT_LABELS = b"\x66", b"\xeb"
# What may come before a function's own code: endbr64 and a call, or bti c and no-ops.
X86_HOOKS = re.compile(rb"(\xf3\x0f\x1e\xfa)?(\xe8....)?", re.DOTALL)
ARM64_HOOKS = re.compile(rb"(\x5f\x24\x03\xd5)?(\x1f\x20\x03\xd5)*")
EM_X86_64, EM_AARCH64 = 62, 183
SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 0x2, 0x4, 0x800
SHT_PROGBITS, SHT_STRTAB = 1, 3
SHN_LORESERVE = 0xFF00

# The kernel's register names in DWARF order, by e_machine.
REGISTERS = {
    EM_X86_64: ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp", *(f"r{n}" for n in range(8, 16))],
    EM_AARCH64: [*(f"x{n}" for n in range(31)), "sp"],
}


class Section(NamedTuple):
    name: str
    flags: int
    address: int
    offset: int
    size: int

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.size


class Elf:
    """A linked little-endian x86-64 or arm64 file with uncompressed DWARF."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if len(self.data) < HEADER.size or self.data[:6] != b"\x7fELF\2\1":
            raise ValueError(f"{path}: not a little-endian 64-bit ELF file")
        self.header = HEADER.unpack_from(self.data)
        machine, table, count, names = (self.header[i] for i in (2, 6, 12, 13))
        if machine not in REGISTERS:
            raise ValueError(f"{path}: neither x86-64 nor arm64")
        self.registers = REGISTERS[machine]
        rows = [SECTION.unpack_from(self.data, table + i * SECTION.size) for i in range(count)]
        sections = [Section(self._string(rows[names][4] + row[0]), *row[2:6]) for row in rows]
        self.sections = {section.name: section for section in sections}
        self._code = [section for section in sections if section.flags & SHF_EXECINSTR]
        info = self.sections.get(".debug_info")
        if info is None or info.flags & SHF_COMPRESSED:
            raise ValueError(f"{path}: no uncompressed .debug_info")

    def _string(self, offset: int) -> str:
        return self.data[offset : self.data.find(b"\0", offset)].decode(errors="replace")

    def contents(self, name: str) -> memoryview:
        section = self.sections[name]
        return memoryview(self.data)[section.offset : section.offset + section.size]

    def is_code(self, address: int) -> bool:
        """False for the addresses that discarded functions leave behind."""
        return any(section.holds(address) for section in self._code)

    def is_shared_data(self, address: int) -> bool:
        """Whether every CPU sees the same loaded object there."""
        return any(
            section.flags & SHF_ALLOC and section.holds(address) and "percpu" not in section.name
            for section in self.sections.values()
        )

    @cached_property
    def symbols(self) -> dict[str, set[int]]:
        found: dict[str, set[int]] = defaultdict(set)
        names = self.sections[".strtab"].offset
        for name, _, _, section, address, _ in SYMBOL.iter_unpack(self.contents(".symtab")):
            if name and 0 < section < SHN_LORESERVE:
                found[self._string(names + name)].add(address)
        return dict(found)

    def _read(self, address: int, size: int) -> bytes:
        loaded = (section for section in self.sections.values() if section.flags & SHF_ALLOC)
        section = next(section for section in loaded if section.holds(address))
        start = section.offset + address - section.address
        return self.data[start : start + size]

    def after_hooks(self, function: int) -> int:
        """The address after a function's landing pad and ftrace site."""
        hooks = X86_HOOKS if self.header[2] == EM_X86_64 else ARM64_HOOKS
        found = hooks.match(self._read(function, 32))
        return function + (found.end() if found else 0)

    @cached_property
    def jump_labels(self) -> dict[int, tuple[int, int]]:
        """For each static branch of a kernel, the next instruction and the branch's target."""
        if "__start___jump_table" not in self.symbols:
            return {}
        (start,), (stop,) = (self.symbols[f"__{end}___jump_table"] for end in ("start", "stop"))
        labels = {}
        for row in range(start, stop, JUMP_ENTRY.size):
            code, target, _ = JUMP_ENTRY.unpack(self._read(row, JUMP_ENTRY.size))
            label = row + code
            x86_length = 2 if self._read(label, 1) in SHORT_LABELS else 5
            length = x86_length if self.header[2] == EM_X86_64 else 4
            labels[label] = label + length, row + 4 + target
        return labels

    def units(self) -> list[memoryview]:
        info, units, start = self.contents(".debug_info"), [], 0
        while start < len(info):
            end = start + 4 + int.from_bytes(info[start : start + 4], "little")
            units.append(info[start:end])
            start = end
        return units

    def write_with_units(self, path: Path, units: Iterable[memoryview]) -> None:
        """Write the debug sections with only these units.

        llvm-dwarfdump parses every unit even when asked for one. Cutting the others out is
        sound as long as no unit refers to another, which holds without LTO and dwz.
        """
        parts: dict[str, bytes | memoryview] = {
            name: self.contents(name)
            for name in self.sections
            if name.startswith(".debug_") and name not in (".debug_aranges", ".debug_frame")
        }
        parts[".debug_info"] = b"".join(units)
        names = "\0".join(["", *parts, ".shstrtab", ""])
        parts[".shstrtab"] = names.encode()
        rows = [bytes(SECTION.size)]
        with path.open("wb") as file:
            file.seek(HEADER.size)
            for name, part in parts.items():
                kind = SHT_STRTAB if name == ".shstrtab" else SHT_PROGBITS
                at = names.index(f"{name}\0")
                rows.append(SECTION.pack(at, kind, 0, 0, file.tell(), len(part), 0, 0, 1, 0))
                file.write(part)
            table = file.seek(-file.tell() % 8, 1)
            file.writelines(rows)
            file.seek(0)
            sizes = HEADER.size, 0, 0, SECTION.size, len(rows), len(rows) - 1
            file.write(HEADER.pack(*self.header[:5], 0, table, 0, *sizes))
