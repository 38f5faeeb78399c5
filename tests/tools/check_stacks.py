"""Compare `probedex decode` with llvm-symbolizer on a seeded sample of a kernel's return addresses.

    check_stacks.py PROBEDEX INDEX KERNEL_FOLDER COUNT [SEED]

The return addresses come from objdump. Each is written as the kernel would print it, with the size
that follows from nm. Prints each disagreement and then the totals, and exits with 1 if any.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from os.path import normpath
from pathlib import Path
from typing import Any, NamedTuple

MODULES = ["veth", "tun", "bridge", "overlay", "squashfs", "nf_tables"]
CALLS_PER_FUNCTION = 4
# A module's sections all start at 0, so its text is moved to where it overlaps no other.
MODULE_TEXT = 0x1000_0000
# The padding before functions, and the EFI stub, which has ended before the kernel starts.
NEVER_IN_A_TRACE = ("__pfx_", "__cfi_", "__efistub_")
CALL = re.compile(r"^ *([0-9a-f]+):\s+(callq?|bl|blr)?\b")


class Function(NamedTuple):
    name: str
    start: int
    size: int
    # The distance to the next symbol, which is the size that a kernel prints.
    room: int = 0


class Frame(NamedTuple):
    text: str
    address: int


def run(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def functions(debug_file: Path, is_module: bool) -> list[Function]:
    """Each function with its room, if no other has the same name and room."""
    symbols = []
    for line in run("llvm-nm-19", "-nS", "--defined-only", debug_file).splitlines():
        start, size, kind, name = line.split(maxsplit=3)
        is_hidden = name.startswith(("$", ".L")) or (is_module and int(start, 16) < MODULE_TEXT)
        if kind in "tTwW" and not is_hidden:
            symbols.append(Function(name, int(start, 16), int(size, 16)))
    following = dict(pairwise(sorted({symbol.start for symbol in symbols})))
    found = [
        symbol._replace(room=following[symbol.start] - symbol.start)
        for symbol in symbols
        if symbol.size
        and symbol.start in following
        and not symbol.name.startswith(NEVER_IN_A_TRACE)
    ]
    counts = Counter((function.name, function.room) for function in found)
    return [function for function in found if counts[function.name, function.room] == 1]


def return_addresses(
    code_file: Path, chosen: list[Function], bias: int
) -> Iterator[tuple[Function, int]]:
    by_start = {function.start: function for function in chosen}
    with tempfile.NamedTemporaryFile("w") as options:
        options.write("--disassemble-symbols=" + ",".join(function.name for function in chosen))
        options.flush()
        only_text = ["--section=.text"] if bias else []
        listing = run(
            "llvm-objdump-19", "--no-show-raw-insn", *only_text, f"@{options.name}", code_file
        )
    function, follows_call = None, False
    for line in listing.splitlines():
        if line.endswith(">:"):
            function, follows_call = by_start.get(int(line.split()[0], 16) + bias), False
        elif function and (instruction := CALL.match(line)):
            address = int(instruction[1], 16) + bias
            # What follows the function's own bytes is a weak function that another has replaced.
            if follows_call and address <= function.start + function.size:
                yield function, address
            follows_call = instruction[2] is not None


def sample(
    debug_file: Path, code_file: Path, module: str, count: int, dice: random.Random
) -> list[Frame]:
    candidates = functions(debug_file, bool(module))
    dice.shuffle(candidates)
    # A tenth of the functions are Rust's, in a kernel that has any.
    wanted = 2 * count // CALLS_PER_FUNCTION + 10
    rust = [function for function in candidates if function.name.startswith("_R")][: wanted // 10]
    chosen = list(dict.fromkeys(rust + candidates[:wanted]))
    found = list(return_addresses(code_file, chosen, MODULE_TEXT if module else 0))
    tag = f" [{module}]" if module else ""
    return [
        Frame(f"{function.name}+{address - function.start:#x}/{function.room:#x}{tag}", address)
        for function, address in dice.sample(found, min(count, len(found)))
    ]


def agrees(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    # We give a Rust function its path, and an assembler function the name of its symbol.
    name = theirs["FunctionName"]
    is_named_alike = not name or ours["function"] == name or ours["function"].endswith(f"::{name}")
    if not theirs["Line"]:
        return is_named_alike and ours["line"] is None
    their_file, our_file = normpath(f"/./{theirs['FileName']}"), normpath(f"/./{ours['file']}")
    return is_named_alike and ours["line"] == theirs["Line"] and their_file.endswith(our_file)


def disagreements(decode: list[str | Path], debug_file: Path, frames: list[Frame]) -> Iterator[str]:
    log = "".join(f"Call Trace:\n {frame.text}\n" for frame in frames)
    decoded = json.loads(run(*decode, stdin=log))["frames"]
    options = ["--output-style=JSON", "--functions=short", f"--obj={debug_file}"]
    calls = "".join(f"{frame.address - 1:#x}\n" for frame in frames)
    answers = run("llvm-symbolizer-19", *options, stdin=calls).splitlines()
    for frame, ours, answer in zip(frames, decoded, answers, strict=True):
        theirs = json.loads(answer)["Symbol"]
        if len(ours["stack"]) != len(theirs) or not all(map(agrees, ours["stack"], theirs)):
            expected = [
                (entry["FunctionName"], entry["FileName"], entry["Line"]) for entry in theirs
            ]
            yield f"{frame.text} at {frame.address:#x}\n  ours: {ours}\n  llvm: {expected}"


def module_files(folder: Path, name: str, scratch: Path) -> tuple[Path, Path]:
    debug_file, code_file = scratch / f"{name}.debug", scratch / f"{name}.ko"
    pattern = name.replace("_", "[-_]") + ".ko*"
    shipped = next((folder / "modules").resolve().rglob(pattern))
    with code_file.open("wb") as out:
        subprocess.run(["xz", "-dcf", shipped], stdout=out, check=True)
    original = next((folder / "modules-debug").resolve().rglob(pattern))
    # LLVM 19 does not relocate a module's .debug_aranges, and would pick the wrong unit by them.
    unpack = ["--decompress-debug-sections", "--remove-section=*.debug_aranges"]
    run("llvm-objcopy-19", *unpack, original, debug_file)
    objcopy = "aarch64-linux-gnu-objcopy" if "arm64" in str(folder) else "objcopy"
    run(objcopy, f"--change-section-address=.text={MODULE_TEXT:#x}", debug_file)
    return debug_file, code_file


def main(probedex: str, index: str, kernel: str, count: str, seed: str = "") -> int:
    folder, dice, totals = Path(kernel), random.Random(seed), Counter[str]()
    decode: list[str | Path] = [
        probedex,
        "decode",
        "--json",
        "-k",
        index,
        "--symfs",
        folder / "root",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for module in ["", *MODULES]:
            debug_file = code_file = folder / "vmlinux"
            if module:
                debug_file, code_file = module_files(folder, module, Path(scratch))
            share = int(count) // (3 * len(MODULES)) if module else int(count)
            frames = sample(debug_file, code_file, module, share, dice)
            totals["modules" if module else "vmlinux"] += len(frames)
            totals["rust"] += sum(frame.text.startswith("_R") for frame in frames)
            for text in disagreements(decode, debug_file, frames):
                totals["wrong"] += 1
                print(text)
    print(json.dumps({key: totals[key] for key in ("vmlinux", "modules", "rust", "wrong")}))
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
