"""Questions about programs that grow tenfold in one dimension, as text and as JSON."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import programs
from measure import Timer, Word, output
from subject import EVERY_SITE
from table import Row, Target, attempt, duration

FACTOR = 10
GROWTH = Target("at most", 12)
JSON = Target("at most", 1.5)


class Question(NamedTuple):
    # {size} is the size of the program, and {file} the file of the lines below.
    arguments: str
    # A line that the file has once for each {n} below the size. {place} is a different
    # instruction of the program each time, and {line_of_step} a line of `programs.functions`.
    line: str = ""
    has_json: bool = True


class Dimension(NamedTuple):
    name: str
    source: Callable[[int], programs.Lines]
    size: int
    questions: list[Question]
    optimisation: str = "-O2"


Q = Question
LINES = [
    Q("probe -L big"),
    Q("probe -D 'big:* a'"),
    Q("probe -D 'big;*sink*'"),
    Q("probe -D 'big%return $retval'"),
]
DECODE = Q("decode {file}", "{place}")
DIMENSIONS = [
    Dimension(
        "functions",
        programs.functions,
        500,
        [
            Q("probe -D 'step* $params'"),
            Q("probe -D 'step*:1 a'"),
            Q("probe -D 'program.c:* a'"),
            Q("probe -D 'step* ((struct item *)item->next)->id'"),
            Q("probe -D '* $it->id' --with 'struct item *'"),
            Q("probe -D 'step* item->id+a' --format bpftrace", has_json=False),
            Q("probe -L program.c"),
            Q("probe -V 'step*'"),
            Q("probe -F --inlined"),
            Q("probe --specs {file}", "step{n}:1 a"),
            Q("probe --specs {file}", "program.c:{line_of_step}"),
            Q("check --specs {file}", "step{n} item->id"),
            Q("check 'step* $params'"),
            DECODE,
        ],
    ),
    Dimension(
        "locals",
        programs.locals_,
        500,
        [
            Q("probe -D 'big:{size} $vars'"),
            Q("probe -V big:{size} --range"),
            Q("probe -D 'big:* v0'"),
            Q("probe -L big"),
        ],
    ),
    Dimension("locals, -O0", programs.locals_, 500, [Q("probe -D 'big:* a'")], "-O0"),
    Dimension("blocks", programs.blocks, 300, [Q("probe -D 'big:* t'"), Q("probe -V 'big:*'")]),
    Dimension("locations", programs.assignments, 300, [Q("probe -D 'big:* r'")]),
    Dimension("branches", programs.branches, 300, [*LINES, DECODE]),
    Dimension("branches, -O0", programs.branches, 300, LINES, "-O0"),
    Dimension("exits", programs.exits, 200, LINES),
    Dimension("loops", programs.loops, 200, LINES),
    Dimension("cases", programs.cases, 200, LINES),
    Dimension("cases, -O0", programs.cases, 200, LINES, "-O0"),
    Dimension("statements on a line", programs.one_line, 300, [Q("probe -D big:1")]),
    Dimension(
        "inlined copies",
        programs.copies,
        300,
        [
            Q("probe -D 'small a'"),
            Q("probe -D 'small:2 a'"),
            Q("probe -D 'small a' --in big"),
            Q("probe -V small"),
            Q("probe -D 'big:* a'"),
            DECODE,
        ],
    ),
    Dimension(
        "depth of inlining",
        programs.depth,
        50,
        [Q("probe -D 'level* a' --in big", has_json=False), Q("probe -D 'level0 a'")],
    ),
    Dimension(
        "calls",
        programs.calls,
        300,
        [Q("probe -D 'callee%call a'"), Q("probe -D 'callee%call' --in big")],
    ),
    Dimension(
        "members",
        programs.members,
        500,
        [
            Q("probe --specs {file}", "e{n}=big p->m{n}"),
            Q("probe --specs {file}", "e{n}=big ((struct wide *)v)->m{n}"),
        ],
    ),
    Dimension("globals", programs.globals_, 500, [Q("probe -V big --externs")]),
]


class Program(NamedTuple):
    folder: Path
    size: int

    def command(self, binary: Path, question: Question) -> list[Word]:
        file, index = self.folder / "lines", self.folder / "program.db"
        if question.line:
            file.write_text("".join(self._lines(question.line)))
        verb, *rest = shlex.split(question.arguments.format(size=self.size, file=file))
        if verb == "check":
            return [binary, verb, *EVERY_SITE, *rest, index]
        has_sites = verb == "probe" and not {"-L", "-F", "-V"} & set(rest)
        return [binary, verb, "-x", index, *(EVERY_SITE if has_sites else ()), *rest]

    def _lines(self, template: str) -> Iterator[str]:
        places = self._instructions() if "{place}" in template else [""] * self.size
        first = programs.PREAMBLE.count("\n") + 3
        for n in range(self.size):
            place = places[n * len(places) // self.size]
            yield template.format(n=n, place=place, line_of_step=first + 4 * n) + "\n"

    def _instructions(self) -> list[str]:
        listing = output("objdump", "-d", "-j.text", "--no-show-raw-insn", self.folder / "program")
        starts = [line.split(":")[0] for line in listing.splitlines() if ":\t" in line]
        return [f"0x{start.strip()}" for start in starts]


def build(binary: Path, folder: Path, dimension: Dimension, size: int) -> Program:
    folder.mkdir(exist_ok=True)
    source, program = folder / "program.c", folder / "program"
    source.write_text(programs.PREAMBLE + "\n".join(dimension.source(size)) + "\n")
    output("gcc", "-g", "-no-pie", dimension.optimisation, source, "-o", program)
    output(binary, "index", program, "-o", folder / "program.db")
    return Program(folder, size)


def tenfold(binary: Path, timer: Timer, scratch: Path) -> Iterator[Row]:
    for dimension in DIMENSIONS:
        small, large = (
            build(binary, scratch / name, dimension, dimension.size * times)
            for name, times in (("small", 1), ("large", FACTOR))
        )
        for question in dimension.questions:
            each = f" of `{question.line}`" if question.line else ""
            work = f"{dimension.size:,} {dimension.name}: `{question.arguments}`{each}"
            few, many = (program.command(binary, question) for program in (small, large))
            yield attempt(work, partial(_ratio, timer, work, many, few, GROWTH))
            if question.has_json:
                yield json_against_text(timer, "The larger one", many)


def json_against_text(timer: Timer, work: str, command: list[Word]) -> Row:
    work += ", `--json` against text"
    return attempt(work, partial(_ratio, timer, work, [*command, "--json"], command, JSON))


def _ratio(timer: Timer, work: str, ours: list[Word], base: list[Word], target: Target) -> Row:
    own, other = (cost.seconds for cost in timer.medians(ours, base))
    return Row(work, duration(own), duration(other), own / other, target=target)
