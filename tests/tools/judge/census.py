"""Count the function bodies and inline instances in a whole file, by llvm-dwarfdump."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator

from .dump import RANGE, dwarfdump
from .elf import Elf

KINDS = {"subprogram": "functions", "inlined_subroutine": "inline_instances"}
# A DIE's text runs to the next blank line. Searching blocks of text spares Python the
# hundred million lines that describe types.
DIE = re.compile(rf"DW_TAG_({'|'.join(KINDS)})\n((?:.+\n)*)")
PC = re.compile(r"DW_AT_(low|high|entry)_pc\t\((0x\w+)")


def _blocks(elf: Elf) -> Iterator[str]:
    command = [dwarfdump(), "--debug-info", str(elf.path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="latin-1") as tool:
        assert tool.stdout
        rest = ""
        while block := tool.stdout.read(1 << 22):
            whole, _, rest = (rest + block).rpartition("\n\n")
            yield whole + "\n"
        yield rest
    if tool.returncode:
        raise subprocess.CalledProcessError(tool.returncode, command[0])


def count(elf: Elf) -> str:
    """JSON. `_empty` have an address but no instruction; `_discarded` lie outside the code."""
    counts = Counter({k + s: 0 for k in KINDS.values() for s in ("", "_empty", "_discarded")})
    for block in _blocks(elf):
        for tag, text in DIE.findall(block):
            pcs = {name: int(value, 0) for name, value in PC.findall(text)}
            if "low" in pcs:
                ranges = [(pcs["low"], pcs.get("high", pcs["low"]))]
            else:
                listed = RANGE.findall(text)
                ranges = [(int(a, 0), int(b, 0)) for a, b, location in listed if not location]
            if not ranges and not pcs:
                continue
            if not elf.is_code(pcs["entry"] if "entry" in pcs else ranges[0][0]):
                counts[f"{KINDS[tag]}_discarded"] += 1
            elif any(low < high for low, high in ranges):
                counts[KINDS[tag]] += 1
            else:
                counts[f"{KINDS[tag]}_empty"] += 1
    return json.dumps(counts)
