"""Compare each site with the DWARF instance that it claims to be."""

import re
from collections import defaultdict
from typing import NamedTuple

from .elf import Elf
from .expression import NoValue, Scope, evaluate, parse
from .fetch import BadFetch, record, resolve
from .frames import Frames
from .instances import Instance, Key, Parameter, Point, expressions_at
from .machine import MACHINES, truncate
from .moves import changed_between, survives
from .report import LEFT_OUT, MISSING, WRONG, Finding, Report
from .sites import Argument, Site
from .witness import is_constant, witness


class Truth(NamedTuple):
    """One description of a parameter at a probe. DWARF may give several, all valid."""

    parameter: Parameter
    expression: str
    scope: Scope

    def witness(self, elf: Elf) -> tuple[str, int] | None:
        try:
            return witness(parse(self.expression, self.scope), self.parameter.size or 0, elf)
        except NoValue:
            return None


def truths_at(instance: Instance, address: int, frames: Frames) -> dict[str, list[Truth]]:
    point = Point(address, instance.key.view if address == instance.key.entry else 0)
    frame_base = next(iter(expressions_at(instance.frame_base, point)), None)
    scope = Scope(frame_base, frames.cfa(address), address == instance.body)
    truths: dict[str, list[Truth]] = defaultdict(list)
    for parameter in instance.parameters:
        expressions = expressions_at(parameter.locations, point)
        truths[parameter.name] += [Truth(parameter, text, scope) for text in expressions]
    return dict(truths)


def fault(argument: Argument, truth: Truth, elf: Elf) -> str | None:
    """How the argument contradicts this description, if it does."""
    form = re.fullmatch(r"([suxb])(8|16|32|64)(?:@(\d+)/(\d+))?", argument.type)
    size = truth.parameter.size
    if form is None or size is None:
        return "type"
    width, is_signed = int(form[2]) // 8, form[1] == "s"
    # A value in the upper part of a register is fetched as a bitfield.
    shift, container = int(form[3] or 0), int(form[4] or form[2]) // 8
    try:
        ops = parse(truth.expression, truth.scope)
        expected = [evaluate(ops, size, machine) for machine in MACHINES]
        fetched = [record(argument.fetch, container, machine, elf) for machine in MACHINES]
        recorded = [truncate(value >> shift, width) for value in fetched]
    except NoValue:
        return "no whole value"
    except BadFetch:
        return "unreadable or ambiguous fetch"
    if width != size:
        zero_extended = width < size and not is_signed and recorded == expected
        return None if zero_extended and not is_constant(ops) else "size"
    if recorded != expected:
        return "constant value" if is_constant(ops) else "place"
    return None if truth.parameter.signed in (None, is_signed) else "signedness"


def arms_of(label: int, elf: Elf) -> set[int]:
    """Where control goes from a jump label, following further labels."""
    arms, seen, pending = set(), {label}, list(elf.jump_labels.get(label, ()))
    while pending:
        arm = pending.pop()
        if arm not in elf.jump_labels:
            arms.add(arm)
        elif arm not in seen:
            seen.add(arm)
            pending += elf.jump_labels[arm]
    return arms


def judge_site(elf: Elf, frames: Frames, instance: Instance, site: Site, state_at: int) -> Report:
    """`state_at` is the address whose registers and memory the site sees."""
    report = Report()
    report.seen.update({"sites": 1, "fetches": len(site.arguments)})
    where = f"{_describe(instance.key)} ({site.place})"

    def note(category: str, kind: str, detail: str) -> None:
        report.findings.append(Finding(category, kind, f"{where}: {detail}"))

    words = [site.place, *(f"{a.name}={a.fetch}:{a.type}" for a in site.arguments)]
    if (site.definition or "").split()[1:] != words:
        note(WRONG, "definition differs from its fields", f"{site.definition}")
    try:
        if resolve(site.place, elf) != site.address:
            note(WRONG, "probe place", f"is not {site.address:#x}")
    except BadFetch as error:
        note(WRONG, "probe place", str(error))

    truths = truths_at(instance, state_at, frames)
    for argument in site.arguments:
        text = f"{argument.expression}={argument.fetch}:{argument.type}"
        known = truths.get(argument.expression, [])
        faults = [fault(argument, truth, elf) for truth in known]
        if not known:
            note(WRONG, "no location here", text)
        elif all(faults):
            size, expression = known[0].parameter.size, known[0].expression
            note(WRONG, str(faults[0]), f"{text}, but {size} bytes at {expression}")

    fetched = {argument.expression for argument in site.arguments}
    for name, known in truths.items():
        if proof := next(filter(None, (truth.witness(elf) for truth in known)), None):
            report.seen["fetchable parameters"] += 1
            if name not in fetched:
                note(LEFT_OUT, site.omitted.get(name, "no reason given"), f"{name}={proof[0]}")
    return report


def is_true_from_afar(elf: Elf, site: Site, entry: int) -> bool:
    """Whether a probe that had to move off the entry records what it would have there."""
    changed = changed_between(elf, site.address, entry)
    return changed is not None and all(survives(each.fetch, changed) for each in site.arguments)


def judge(
    elf: Elf, frames: Frames, instances: list[Instance], sites: dict[Key, list[Site]]
) -> Report:
    by_key: dict[Key, list[Instance]] = defaultdict(list)
    for instance in instances:
        by_key[instance.key].append(instance)
    total = Report()
    for key, twins in by_key.items():
        total.seen["instances"] += 1
        if key not in sites:
            kind = "inline instance" if key.inlined else "function body"
            kind += "" if any(twin.has_code for twin in twins) else " with empty ranges"
            total.findings.append(Finding(MISSING, kind, _describe(key)))
        # A probe on every arm of a jump label sees the machine as it was at the label.
        addresses = {site.address for site in sites.get(key, [])}
        is_split = len(addresses) > 1 and addresses == arms_of(key.entry, elf)
        for site in sites.get(key, []):
            if site.definition is None:
                total.seen["skipped sites"] += 1
                continue
            # Without views, two copies of one function can share a key; the callers then tell
            # them apart, and failing that the site may be either.
            candidates = [twin for twin in twins if twin.call_lines == site.call_lines] or twins
            state_at = key.entry if is_split else site.address
            reports = [judge_site(elf, frames, twin, site, state_at) for twin in candidates]
            is_in_doubt = state_at != key.entry and all(each.count(WRONG) for each in reports)
            if is_in_doubt and is_true_from_afar(elf, site, key.entry):
                reports = [judge_site(elf, frames, twin, site, key.entry) for twin in candidates]
            best = min(reports, key=lambda report: (report.count(WRONG), len(report.findings)))
            total.seen.update(best.seen)
            total.findings += best.findings
    return total


def _describe(key: Key) -> str:
    return f"{key.function} at {key.entry:#x} view {key.view}"
