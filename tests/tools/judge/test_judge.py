"""The judge must see planted faults. Run: python3 -m unittest discover -s tests/tools"""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from .elf import Elf
from .expression import Scope
from .instances import Location, Parameter, Point, expressions_at
from .moves import MEMORY, changed_by, survives
from .sites import Argument
from .verdict import Truth, fault

SOURCE = """
long counter;
int _stext(long a, int b, long c, long d, long e, long f, unsigned char g) {
    return a + b + c + d + e + f + g + counter;
}
"""
TRUE_FETCHES = {
    "a": "%di:s64",
    "b": "%si:s32",
    "c": "%dx:s64",
    "d": "%cx:s64",
    "e": "%r8:s64",
    "f": "%r9:s64",
    "g": "+8(%sp):x8",
}
COUNTER = 0x900000
VALUE = ", DW_OP_stack_value"

# An expression, the size and sign of its type, a fetch, and the fault in that fetch.
CASES = [
    ("DW_OP_reg5 RDI", 8, False, "%di:x64", None),
    ("DW_OP_reg5 RDI", 8, False, "%si:x64", "place"),
    ("DW_OP_reg5 RDI", 8, False, "%di:x32", "size"),
    ("DW_OP_reg5 RDI", 4, True, "%di:u32", "signedness"),
    ("DW_OP_reg5 RDI", 8, False, "%rdi:x64", "unreadable or ambiguous fetch"),
    ("DW_OP_breg8 R8+0" + VALUE, 8, False, "%r8:x64", None),
    ("DW_OP_breg5 RDI+320" + VALUE, 8, False, "+320(%di):x64", "place"),
    ("DW_OP_fbreg -24", 4, True, "-8(%sp):s32", None),
    ("DW_OP_fbreg -24", 4, True, "-24(%sp):s32", "place"),
    ("DW_OP_breg3 RBX-8, DW_OP_deref, DW_OP_plus_uconst 0x10", 8, False, "+16(-8(%bx)):x64", None),
    ("DW_OP_breg3 RBX+0, DW_OP_deref_size 0x1" + VALUE, 4, True, "+0(%bx):u8", None),
    ("DW_OP_breg3 RBX+0, DW_OP_deref_size 0x1" + VALUE, 4, True, "+0(%bx):s8", "size"),
    ("DW_OP_breg3 RBX+0, DW_OP_deref_size 0x1" + VALUE, 4, True, "+0(%bx):s32", "place"),
    ("DW_OP_breg3 RBX+0, DW_OP_lit0, DW_OP_eq" + VALUE, 1, False, "\\0:x8", "place"),
    ("DW_OP_const1s -1" + VALUE, 4, True, "\\-1:s32", None),
    ("DW_OP_const1s -1" + VALUE, 4, True, "\\255:s32", "constant value"),
    ("DW_OP_lit0" + VALUE, 8, False, "\\0:x8", "size"),
    ("DW_OP_implicit_value 0x2 0x34 0x12", 2, False, "\\0x1234:x16", None),
    (f"DW_OP_addr {COUNTER + 4:#x}", 4, False, "@counter+4:x32", None),
    (f"DW_OP_addr {COUNTER + 4:#x}", 4, False, "@counter:x32", "place"),
    (f"DW_OP_addr {COUNTER:#x}" + VALUE, 8, False, f"\\{COUNTER}:x64", "place"),
    ("DW_OP_entry_value(DW_OP_reg5 RDI)" + VALUE, 8, False, "%di:x64", "place"),
    ("DW_OP_reg5 RDI, DW_OP_piece 0x8", 8, False, "%di:x64", None),
    ("DW_OP_reg5 RDI, DW_OP_piece 0x4", 8, False, "%di:x64", "no whole value"),
    ("<decoding error> a0 05 72 38 03 00", 8, False, "%di:x64", "no whole value"),
]


class JudgeTest(unittest.TestCase):
    elf: Elf

    @classmethod
    def setUpClass(cls) -> None:
        image = Path(cls.enterClassContext(tempfile.TemporaryDirectory()), "image")
        flags = f"-g -O2 -static -nostdlib -Wl,-e,_stext,-Tbss={COUNTER:#x} -x c -".split()
        compiler = "x86_64-linux-gnu-gcc"
        subprocess.run([compiler, *flags, "-o", image], input=SOURCE, text=True, check=True)
        cls.elf = Elf(image)

    def test_each_kind_of_fault_is_named(self) -> None:
        scope = Scope("DW_OP_call_frame_cfa", "DW_OP_breg7 +16", at_function_entry=False)
        for expression, size, signed, fetch, expected in CASES:
            with self.subTest(expression=expression, fetch=fetch):
                truth = Truth(Parameter("p", size, signed, []), expression, scope)
                argument = Argument("p", "p", *fetch.split(":"))
                self.assertEqual(fault(argument, truth, self.elf), expected)

    def test_an_empty_range_holds_between_its_views(self) -> None:
        locations = [Location(Point(8, 1), Point(8, 3), "DW_OP_reg5")]
        live = [view for view in range(5) if expressions_at(locations, Point(8, view))]
        self.assertEqual(live, [1, 2])

    def test_a_moved_probe_loses_what_is_written_on_the_way(self) -> None:
        code = ["10: mov %r13,%rdi", "13: xor %r8d,%r8d", "16: sete %al", "19: cmp %rsi,%rdx"]
        self.assertEqual(changed_by(code), {"di", "r8", "ax"})
        self.assertEqual(changed_by(["10: movl $0x1,0x8(%rsp,%rbx,4)"]), {MEMORY})
        self.assertIsNone(changed_by(["10: call 20 <f>"]))
        kept = [f for f in ("%di", "%si", "+8(%si)", "\\4") if survives(f, {"di", MEMORY})]
        self.assertEqual(kept, ["%si", "\\4"])

    def site(self, fetches: dict[str, str]) -> dict[str, Any]:
        address = hex(min(self.elf.symbols["_stext"]))
        return {
            "definition": "p:probe/f _stext+0 " + " ".join(map("=".join, fetches.items())),
            "place": "_stext+0",
            "address": address,
            "entry": address,
            "view": 0,
            "function": "_stext",
            "inlined": False,
            "arguments": [
                Argument(name, name, *fetch.split(":"))._asdict() for name, fetch in fetches.items()
            ],
        }

    def check(self, sites: list[dict[str, Any]], status: int, text: str) -> None:
        probes = self.elf.path.with_name("probes.json")
        probes.write_text(json.dumps({"probes": [{"sites": sites, "skipped": []}]}))
        command = [Path(__file__).parents[1] / "dwarf-judge", "fetches", self.elf.path, probes]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        self.assertIn(text, result.stdout, result.stderr)
        self.assertEqual(result.returncode, status)

    def test_true_fetches_pass(self) -> None:
        self.check([self.site(TRUE_FETCHES)], 0, "left out: 0 of 7")

    def test_a_wrong_stack_slot_fails(self) -> None:
        self.check([self.site(TRUE_FETCHES | {"g": "+0(%sp):x8"})], 1, "DWARF, place: 1")

    def test_a_needless_omission_fails(self) -> None:
        self.check([self.site({"a": "%di:s64"})], 1, "left out: 6 of 7")

    def test_a_probe_at_another_address_fails(self) -> None:
        self.check([self.site(TRUE_FETCHES) | {"place": "_stext+1"}], 1, "probe place: 1")

    def test_a_missing_function_fails(self) -> None:
        self.check([], 1, "missing, function body: 1")
