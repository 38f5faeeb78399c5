"""The command line. Exits 0 if every target is met, 1 if one is missed, 2 if it cannot tell."""

import argparse
import subprocess
import sys
from pathlib import Path

from . import census, members, verdict
from .elf import Elf
from .frames import Frames
from .instances import backdate, sample_instances, skip_hooks
from .sites import read_sites


def judge_fetches(args: argparse.Namespace) -> bool:
    elf = Elf(args.vmlinux)
    instances = sample_instances(elf, args.units, args.seed)
    for instance in instances:
        backdate(instance)
        if not instance.key.inlined:
            skip_hooks(instance, elf)
    sites = read_sites(args.probes, {instance.key.entry for instance in instances})
    report = verdict.judge(elf, Frames(elf), instances, sites)
    print(report.render(args.examples))
    return report.met()


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="dwarf-judge")
    commands = parser.add_subparsers(dest="command", required=True)
    fetches = commands.add_parser("fetches", help="judge probedex's fetches against the DWARF")
    count = commands.add_parser("census", help="count function bodies and inline instances")
    paths = commands.add_parser("members", help="sample struct member paths from gdb")
    casts = commands.add_parser("casts", help="sample paths through casts from gdb")
    for command in fetches, count, paths, casts:
        command.add_argument("vmlinux", type=Path)
    for command in fetches, paths, casts:
        command.add_argument("--seed", type=int, default=1)
    fetches.add_argument("probes", type=Path, help="output of probe --json -D '* $params'")
    fetches.add_argument("--units", type=int, default=120, help="compile units to sample")
    fetches.add_argument("--examples", type=int, default=5, help="examples of each finding")
    for command in paths, casts:
        command.add_argument("-n", "--count", type=int, default=2000)
    return parser.parse_args()


def main() -> int:
    args = parse_args()
    try:
        if args.command == "fetches":
            return 0 if judge_fetches(args) else 1
        if args.command == "census":
            print(census.count(Elf(args.vmlinux)))
        else:
            print(members.sample(Elf(args.vmlinux), args.command, args.count, args.seed), end="")
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"dwarf-judge: {error}", file=sys.stderr)
        return 2
    return 0


sys.exit(main())
