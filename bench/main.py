"""Time probedex and its peers as whole processes, in one run, and print the medians' ratios.

Exits 0 if every target is met and 1 otherwise. Progress goes to stderr.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import checking
import context
import decoding
import growth
import indexing
import queries
import sql
import wide
from measure import Failed, Timer, output
from subject import ROOT, TOOLS, Subject
from table import print_table

KERNELS = {"6.1": "6.1", "6.12": "6.12", "newest": "newest", "generic": "linux-image-amd64-dbg"}
PER_KERNEL = {
    "index": indexing.vmlinux,
    "query": queries.against_perf,
    "json": queries.as_json,
    "decode": decoding.against_gsymutil,
    "check": checking.against_indexing,
    "sql": sql.views,
    "modules": indexing.module_tree,
    "context": context.other_tools,
}
GROUPS = [*PER_KERNEL, "wide", "growth"]


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, help="the probedex to time (default: build the release one)")
    add("--kernel", action="append", choices=KERNELS, help="repeatable (default: all)")
    add("--only", action="append", choices=GROUPS, help="repeatable")
    add("--program", action="append", type=Path, default=[], help="one more input for `wide`")
    add("--runs", type=int, default=3, help="runs of a slow command; quick ones get more")
    return parser.parse_args()


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/probedex"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def fetch(kernel: str) -> Path:
    return Path(output(TOOLS / "corpus", KERNELS[kernel]).strip())


def main() -> int:
    args = parse_args()
    binary = (args.binary or build()).resolve()
    groups = args.only or GROUPS
    kernels = args.kernel or list(KERNELS)
    met = True
    print(f"{hardware()}. Whole processes, medians, warm page cache.")
    with tempfile.TemporaryDirectory(prefix="probedex-bench-") as scratch:
        subject = partial(Subject, binary, Timer(args.runs, Path(scratch)), Path(scratch))
        for kernel in kernels if set(groups) & set(PER_KERNEL) else []:
            vmlinux = subject(fetch(kernel) / "vmlinux", "-k")
            for group, rows in PER_KERNEL.items():
                if group in groups:
                    met &= print_table(f"Kernel {kernel}: {group}", rows(vmlinux))
        if "wide" in groups:
            for path, flag in wide.inputs(fetch(kernels[0]), args.program):
                met &= print_table(f"Wide: {path.name}", wide.interfaces(subject(path, flag)))
        if "growth" in groups:
            rows_of_growth = growth.tenfold(binary, Timer(args.runs, Path(scratch)), Path(scratch))
            met &= print_table("Ten times the size", rows_of_growth)
    return 0 if met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failed, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/run: {error}")
