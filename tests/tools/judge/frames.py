"""The canonical frame address at each instruction, from readelf's unwind tables."""

import re
from bisect import bisect_right
from operator import itemgetter

from .dump import output_lines
from .elf import Elf

FDE = re.compile(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)")
ROW = re.compile(r"([0-9a-f]{16}) (\S+)")
RULE = re.compile(r"(\w+)([+-]\d+)")


class Frames:
    def __init__(self, elf: Elf) -> None:
        self._registers = elf.registers
        self._rows: list[tuple[int, str]] = []
        ends: list[tuple[int, str]] = []
        initial: dict[str, str] = {}
        cie = None
        for line in output_lines("readelf", "--debug-dump=frames-interp", elf.path):
            if row := ROW.match(line):
                if cie:
                    initial[cie] = row[2]
                else:
                    self._rows.append((int(row[1], 16), row[2]))
            elif fde := FDE.search(line):
                cie = None
                # readelf prints no row for a function that never changes its CIE's rule.
                self._rows.append((int(fde[2], 16), initial.get(fde[1], "")))
                ends.append((int(fde[3], 16), ""))
            elif " CIE" in line:
                cie = line.split()[0]
        # The sort is stable, so a function's start overrides its neighbour's end.
        self._rows = sorted(ends + self._rows, key=itemgetter(0))

    def cfa(self, address: int) -> str | None:
        """The CFA as a DWARF operation, when it is a register plus a constant."""
        index = bisect_right(self._rows, address, key=itemgetter(0))
        rule = RULE.fullmatch(self._rows[index - 1][1]) if index else None
        if rule is None:
            return None
        for name in rule[1], rule[1].removeprefix("r"):
            if name in self._registers:
                return f"DW_OP_breg{self._registers.index(name)} {rule[2]}"
        return None
