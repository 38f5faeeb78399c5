"""Compare the hits of line probes with the number of times that each line ran.

    line_counts.py PROBEDEX SOURCE COVERAGE PROFILE PROGRAM

COVERAGE is gcov's JSON for SOURCE, from an unoptimised build, and is taken as the truth. PROFILE is
callgrind's count of each instruction of PROGRAM, an optimised build that did the same work. A probe
is hit as often as its instruction runs. The result is one JSON object on stdout.

Only lines that are one plain statement are compared, since gcov counts the others in its own way,
and only those in functions that ran.
"""

import gzip
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

NOT_PLAIN = re.compile(r"[{}?]|&&|\|\||\b(if|else|for|while|do|switch|case|default)\b|^\w*\s*:")
# What a macro such as `assert` leaves. gcov gives it the count of whichever jump comes next.
EMPTY = re.compile(r"(void|[\s()0;])*")
STRING = re.compile(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'""")


@dataclass
class Answer:
    """What probedex says of one line."""

    addresses: set[int] = field(default_factory=set)
    has_omission: bool = False


def plain_lines(preprocessed: str, name: str) -> set[int]:
    """The lines of the file `name` that are one whole statement, once macros are expanded."""
    texts: dict[int, str] = defaultdict(str)
    is_inside, number = False, 0
    for text in preprocessed.splitlines():
        if marker := re.match(r'# (\d+) "(.*)"', text):
            is_inside, number = Path(marker[2]).name == name, int(marker[1])
            continue
        if is_inside and text.strip():
            texts[number] += STRING.sub("0", text.strip())
        number += 1
    plain, previous = set(), ""
    for number, text in sorted(texts.items()):
        starts_statement = previous.endswith((";", "{", "}", ":", ")", "else"))
        is_whole = (
            text.endswith(";") and text.count(";") == 1 and text.count("(") == text.count(")")
        )
        if (
            starts_statement
            and is_whole
            and not NOT_PLAIN.search(text)
            and not EMPTY.fullmatch(text)
        ):
            plain.add(number)
        previous = text
    return plain


def executions(coverage: Path, name: str) -> dict[int, int]:
    """How often each line of the functions that ran was executed."""
    with gzip.open(coverage) as stream:
        files = json.load(stream)["files"]
    file = next(file for file in files if Path(file["file"]).name == name)
    ran = {function["name"] for function in file["functions"] if function["execution_count"]}
    lines = (line for line in file["lines"] if line.get("function_name") in ran)
    return {line["line_number"]: line["count"] for line in lines}


def instruction_counts(profile: Path, program: Path) -> Counter[int]:
    """How often each instruction of `program` ran, from a profile without compression."""
    counts: Counter[int] = Counter()
    is_inside, is_call_cost = False, False
    for text in profile.read_text().splitlines():
        if text.startswith("ob="):
            is_inside = Path(text[3:]).name == program.name
        elif text.startswith("0x") and is_inside and not is_call_cost:
            address, count = text.split()
            counts[int(address, 16)] += int(count)
        is_call_cost = text.startswith("calls=")
    return counts


def answers(probedex: str, program: Path, name: str) -> dict[int, Answer]:
    """The probes of every line, asked for all at once."""
    command = [probedex, "probe", "-q", "-x", str(program), "--json", "--max-probes=9999999"]
    output = subprocess.run([*command, "-D", f"{name};*"], check=True, stdout=subprocess.PIPE)
    probe = json.loads(output.stdout)["probes"][0]
    found: dict[int, Answer] = defaultdict(Answer)
    for site in probe["sites"] + probe["skipped"]:
        answer, address = found[site["line"]], int(site["address"], 16)
        # Asked for alone, a line gets its probe even where another line has one too.
        if site.get("reason", "duplicate") == "duplicate" and address not in answer.addresses:
            answer.addresses.add(address)
        else:
            answer.has_omission = True
    return found


def main() -> None:
    probedex, (source, coverage, profile, program) = sys.argv[1], map(Path, sys.argv[2:])
    truth = executions(coverage, source.name)
    plain = plain_lines(source.with_suffix(".i").read_text(), source.name)
    counts, found = instruction_counts(profile, program), answers(probedex, program, source.name)
    verdicts: dict[str, list[dict[str, object]]] = defaultdict(list)
    for line in sorted(plain & truth.keys()):
        answer = found.get(line, Answer())
        hits = sum(counts[address] for address in answer.addresses)
        if not answer.addresses:
            verdict = "left_out"
        elif hits == truth[line]:
            verdict = "exact_with_omission" if answer.has_omission else "exact"
        elif not answer.has_omission:
            verdict = "silently_wrong"
        else:
            verdict = "too_few_with_omission" if hits < truth[line] else "too_many_with_omission"
        addresses = [hex(address) for address in sorted(answer.addresses)]
        verdicts[verdict].append({"line": line, "ran": truth[line], "hits": hits, "at": addresses})
    json.dump(verdicts, sys.stdout)


if __name__ == "__main__":
    main()
