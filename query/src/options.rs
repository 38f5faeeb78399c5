//! What a request can choose.

use crate::spec::{Glob, TypeName};

/// How to answer specs. A [`Plan`](crate::Plan) depends on `inlines`, `inside` and `with`;
/// the rest is for the back end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether a function's inlined copies are sites too.
    pub inlines: bool,
    /// The most sites that one spec may have. The return instructions of a function count as one.
    pub max_sites: usize,
    /// If not empty, only the sites inside a function that one of these matches.
    pub inside: Vec<Glob>,
    /// Only the functions that have a parameter of this type, qualifiers and typedefs aside. `$it` names the first.
    pub with: Option<TypeName>,
    /// Whether the sites of a function share one event, with placeholders for what some lack.
    pub fill: bool,
    /// Whether the probes are set at boot, when init code and data are still there.
    pub at_boot: bool,
    /// Whether to use fprobes, and not kprobes.
    pub fprobes: bool,
    /// Whether a program's `%return` is always an `r:` probe, even where that can kill the program.
    pub uretprobes: bool,
    /// Whether to spell every place in a vmlinux from `_stext`, which no module's name can clash with.
    pub clash_proof: bool,
    /// Whether the reader of the events can do arithmetic. A value that no fetch gives then has its inputs
    /// recorded, and each site lists its [`values`](crate::ProbedSite::values). No event then has two probes at
    /// one address, and `fill` does not apply.
    pub computes: bool,
    /// Whether each read of memory gets a field that shows if it faulted.
    pub mark_faults: bool,
    /// Whether an error says what may have been meant. That takes a search, which is wasted if no one reads it.
    pub suggestions: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            inlines: true,
            max_sites: 128,
            inside: Vec::new(),
            with: None,
            fill: false,
            at_boot: false,
            fprobes: false,
            uretprobes: false,
            clash_proof: false,
            computes: false,
            mark_faults: false,
            suggestions: true,
        }
    }
}
