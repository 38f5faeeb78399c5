"""Choose structs from a sample of units and have gdb lay out member paths in them."""

import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

from .elf import Elf

UNITS = 200


def sample(elf: Elf, kind: str, count: int, seed: int) -> str:
    """JSON lines. `kind` is members or casts, and gdb_KIND.py describes their fields."""
    units = elf.units()
    with tempfile.TemporaryDirectory() as folder:
        image, output = Path(folder, "sample"), Path(folder, "members")
        # gdb takes minutes and gigabytes to list the types of a whole kernel.
        elf.write_with_units(image, random.Random(seed).sample(units, min(UNITS, len(units))))
        request = json.dumps({"count": count, "seed": seed, "output": str(output)})
        script = Path(__file__).with_name(f"gdb_{kind}.py")
        subprocess.run(
            ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-x", script, image],
            env={**os.environ, "MEMBERS_REQUEST": request},
            check=True,
        )
        # gdb exits 0 when a script fails, but the script writes this file last.
        return output.read_text()
