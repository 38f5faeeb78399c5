"""One input file and the probedex commands that work on it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from measure import Cost, Timer, Word, output

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "tests/tools"
EVERY_SITE = ("--max-probes", "1000000")


@dataclass
class Subject:
    binary: Path
    timer: Timer
    scratch: Path
    path: Path
    # How `probe` names it: -k, -m or -x.
    flag: str

    def index_command(self, name: str, *options: Word) -> list[Word]:
        return [self.binary, "index", self.path, *options, "-o", self.scratch / name]

    @cached_property
    def index(self) -> Path:
        """Written on first use. Subjects are timed one after another, so they share the name."""
        self.timer.once(*self.index_command("subject.db"))
        return self.scratch / "subject.db"

    @cached_property
    def indexing(self) -> Cost:
        return self.timer.median(*self.index_command("timed.db"))

    def probe_command(self, *arguments: Word, source: Path | None = None) -> list[Word]:
        return [self.binary, "probe", self.flag, source or self.index, *arguments]

    def probe(self, *arguments: Word) -> Cost:
        return self.timer.median(*self.probe_command(*arguments))

    def dwarf_bytes(self) -> int:
        sections = output("readelf", "--section-headers", "--wide", self.path)
        return sum(
            int(size, 16) for size in re.findall(r" \.debug_\w+(?: +\w+){3} (\w+)", sections)
        )
