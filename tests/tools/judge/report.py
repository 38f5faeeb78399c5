"""Findings, their targets, and how they are printed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

WRONG, LEFT_OUT, MISSING = "contradicts the DWARF", "left out", "missing"
MAX_LEFT_OUT = 0.01


class Finding(NamedTuple):
    category: str
    kind: str
    example: str


@dataclass
class Report:
    seen: Counter[str] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)

    def count(self, category: str) -> int:
        return sum(finding.category == category for finding in self.findings)

    def _targets(self) -> list[tuple[str, bool]]:
        wrong, left_out, missing = map(self.count, (WRONG, LEFT_OUT, MISSING))
        fetches, instances = self.seen["fetches"], self.seen["instances"]
        fetchable = self.seen["fetchable parameters"]
        share = left_out / max(fetchable, 1)
        return [
            # A run that skips every site must not pass for having made no mistake.
            (f"fetches judged: {fetches} (target above 0)", fetches > 0),
            (f"fetches that contradict the DWARF: {wrong} (target 0)", wrong == 0),
            (
                f"parameters with a fetch, left out: {left_out} of {fetchable}, {share:.2%}"
                f" (target under {MAX_LEFT_OUT:.0%})",
                share < MAX_LEFT_OUT,
            ),
            (f"instances in neither list: {missing} of {instances} (target 0)", missing == 0),
        ]

    def met(self) -> bool:
        return all(met for _, met in self._targets())

    def render(self, examples: int) -> str:
        groups: dict[str, list[str]] = defaultdict(list)
        for finding in sorted(self.findings):
            groups[f"{finding.category}, {finding.kind}"].append(finding.example)
        lines = []
        for title, found in groups.items():
            lines.append(f"{title}: {len(found)}")
            lines += [f"    {example}" for example in found[:examples]]
        lines.append("sampled: " + ", ".join(f"{n} {what}" for what, n in self.seen.items()))
        lines += [f"{'met' if met else 'MISSED':6}  {text}" for text, met in self._targets()]
        return "\n".join(lines)
