"""DIE trees from llvm-dwarfdump's text."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .elf import Elf

RANGE = re.compile(r"\[(0x[0-9a-f]+), (0x[0-9a-f]+)\)(?:: (.*))?")


@dataclass(slots=True)
class Die:
    tag: str
    parent: Die | None
    unit: Unit
    # As printed, without the DW_AT_ and the outer parentheses; a list has a line per entry.
    attributes: dict[str, str] = field(default_factory=dict)
    children: list[Die] = field(default_factory=list)

    def number(self, name: str) -> int | None:
        text = self.attributes.get(name)
        return None if text is None else int(text.split()[0], 0)

    def follow(self, name: str) -> Die | None:
        offset = self.number(name)
        if offset is not None and offset not in self.unit.dies:
            raise ValueError("a reference leaves its unit; LTO and dwz are not supported")
        return None if offset is None else self.unit.dies[offset]

    def holder(self, name: str) -> Die:
        """The nearest DIE along the abstract origins that has the attribute, or the last."""
        if name in self.attributes:
            return self
        origin = self.follow("abstract_origin") or self.follow("specification")
        return origin.holder(name) if origin else self

    def name(self) -> str:
        return self.holder("name").attributes.get("name", "").strip('"')


@dataclass(slots=True)
class Unit:
    version: int
    dies: dict[int, Die] = field(default_factory=dict)


def output_lines(*command: str | Path) -> Iterator[str]:
    """Stream a tool's output, and fail if the tool does."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as tool:
        assert tool.stdout
        yield from tool.stdout
    if tool.returncode:
        raise subprocess.CalledProcessError(tool.returncode, str(command[0]))


def dwarfdump() -> str:
    return os.environ.get("LLVM_DWARFDUMP", "llvm-dwarfdump-19")


def read_units(elf: Elf, units: Sequence[memoryview]) -> Iterator[Unit]:
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, "sample")
        elf.write_with_units(sample, units)
        yield from _parse(output_lines(dwarfdump(), "--debug-info", sample))


def _parse(lines: Iterator[str]) -> Iterator[Unit]:
    unit = Unit(0)
    ancestors: list[Die] = []
    attributes: dict[str, str] = {}
    name = ""
    for line in lines:
        if line[0] == " ":
            text = line.strip()
            if text.startswith("DW_AT_"):
                name, _, value = text[len("DW_AT_") :].partition("\t(")
                attributes[name] = value
            elif text.startswith("["):
                attributes[name] += "\n" + text
            continue
        # The blank line after a DIE: every value is now whole, down to its closing parenthesis.
        for name, value in attributes.items():
            attributes[name] = value[:-1]
        attributes = {}
        offset, _, rest = line.partition(": ")
        if header := rest.startswith("Compile Unit") and re.search(r"version = (\w+)", rest):
            if unit.dies:
                yield unit
            unit = Unit(int(header[1], 0))
        elif (indent := rest.find("DW_TAG_")) >= 0:
            del ancestors[indent // 2 :]
            die = Die(rest.strip()[len("DW_TAG_") :], ancestors[-1] if ancestors else None, unit)
            if die.parent:
                die.parent.children.append(die)
            ancestors.append(die)
            unit.dies[int(offset, 0)] = die
            attributes = die.attributes
    if unit.dies:
        yield unit
