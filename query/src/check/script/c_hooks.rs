//! The attach points that the C of a BCC tool names by itself, and what its handlers read.
//!
//! BCC attaches a function called `kprobe__NAME` to `NAME`, and `KFUNC_PROBE(NAME, …)` defines an fentry hook.
//! Its tools that are built on libbpf write `SEC("kprobe/NAME")`.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::comments::{LineEnds, regex};
use super::point::{AttachKind, AttachPoint, Name, Read, Script, UnreadPoint};

/// The first `count` parameters.
fn leading(count: usize) -> impl Iterator<Item = Read> {
    (0..count).map(Read::Position)
}

/// For each kprobe handler in `code`, the parameters of the probed function that it reads. It declares them after
/// its `struct pt_regs *`, or takes them from there with `PT_REGS_PARM1` and so on.
pub(super) fn handlers(code: &str) -> HashMap<&str, BTreeSet<Read>> {
    let heads = regex(r"(\w+)\s*\(\s*struct\s+pt_regs\s*\*([^(){};]*)\)\s*\{");
    let (registers, mut handlers) = (regex(r"PT_REGS_PARM([1-9])"), HashMap::<_, BTreeSet<_>>::default());
    let mut found = heads
        .captures_iter(code)
        .filter_map(|head| Some((head.get(0)?, head.get(1)?, head.get(2)?)))
        .peekable();
    while let Some((head, name, parameters)) = found.next() {
        let rest = &code[head.end()..found.peek().map_or(code.len(), |next| next.0.start())];
        let body = rest.split_once("\n}").map_or(rest, |(body, _)| body);
        let numbers = registers.captures_iter(body).filter_map(|register| register[1].parse::<usize>().ok());
        let reads = handlers.entry(name.as_str()).or_default();
        reads.extend(leading(parameters.as_str().matches(',').count()));
        reads.extend(numbers.map(|number| Read::Position(number - 1)));
    }
    handlers
}

/// Adds the hooks in `code`, which has no comments.
pub(super) fn read(code: &str, script: &mut Script) {
    let (lines, handlers) = (LineEnds::of(code), handlers(code));
    let mut points = Vec::new();
    let line_of =
        |hook: &regex_lite::Captures<'_>| hook.get(0).map_or(1, |whole| lines.line_at(whole.start()));

    for hook in regex(r"\b((kprobe|kretprobe|kfunc|kretfunc)__(\w+))\s*\(").captures_iter(code) {
        let Some(kind) = AttachKind::named(&hook[2]) else { continue };
        // BCC gives `sys_open` the prefix that this kernel's system calls have.
        let name = hook[3]
            .strip_prefix("sys_")
            .map_or(Name::Symbol(hook[3].into()), |call| Name::Syscall(call.into()));
        let reads =
            handlers.get(&hook[1]).filter(|_| kind == AttachKind::Kprobe).cloned().unwrap_or_default();
        points.push(AttachPoint { reads, ..AttachPoint::new(kind, line_of(&hook), name) });
    }
    for hook in
        regex(r"\b(?:MODULE_K(RET)?FUNC_PROBE\s*\(\s*(\w+)\s*,|K(RET)?FUNC_PROBE\s*\()\s*(\w+)([^(){};]*)")
            .captures_iter(code)
    {
        let is_return = hook.get(1).or(hook.get(3)).is_some();
        let kind = if is_return { AttachKind::Fexit } else { AttachKind::Fentry };
        // The last parameter of a hook on the return is the result.
        let reads = leading(hook[5].matches(',').count().saturating_sub(is_return.into())).collect();
        let module = hook.get(2).map(|module| Name::Symbol(module.as_str().into()));
        points.push(AttachPoint {
            reads,
            module,
            ..AttachPoint::new(kind, line_of(&hook), Name::Symbol(hook[4].into()))
        });
    }
    for hook in regex(r#"\bSEC\s*\(\s*"\??(\w+)(?:\.s|\.multi)?/([\w.*?]+)"\s*\)"#).captures_iter(code) {
        let (kind, name) = match &hook[1] {
            "ksyscall" => (Some(AttachKind::Kprobe), Some(Name::Syscall(hook[2].into()))),
            "kretsyscall" => (Some(AttachKind::Kretprobe), Some(Name::Syscall(hook[2].into()))),
            section => (AttachKind::named(section), Name::glob(&hook[2])),
        };
        points.extend(kind.zip(name).map(|(kind, name)| AttachPoint::new(kind, line_of(&hook), name)));
    }

    for point in points {
        // A tool writes a placeholder in capitals, and replaces it before it compiles the text.
        if point.name.text().contains(|character: char| character.is_ascii_lowercase())
            || point.name.is_pattern()
        {
            script.points.push(point);
        } else {
            script.unread.push(UnreadPoint { line: point.line, text: point.name.text().into() });
        }
    }
}
