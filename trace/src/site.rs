//! A site as a session needs it: what to tell the kernel, and how to read and label its records.

use compact_str::CompactString;
use probedex_query::{Argument, Definition, Options, Probe, ProbedSite, Shape, Target, frames_of};

use crate::error::Result;

/// The field for the thread's name. It comes first, so that no long string can take its room.
pub(crate) const COMM_FIELD: &str = "__comm";

/// `options`, with what the specs of a trace have to be resolved with.
pub fn query_options(mut options: Options) -> Options {
    // A loaded module that the index lacks may have a function of the same name.
    options.clash_proof = true;
    options
}

/// One place whose hits become events.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TracedSite {
    /// The name that its event has in the definition.
    pub event: CompactString,
    /// The function, which can be an inlined one.
    pub function: Option<String>,
    /// The file of the line.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
    /// The name of each value.
    pub names: Vec<CompactString>,
    pub(crate) definition: Definition,
    pub(crate) shapes: Vec<Shape>,
}

impl TracedSite {
    /// The sites of `probe`, which was resolved in `target` with [`query_options`].
    pub fn all_of(target: &Target<'_>, probe: &Probe) -> Result<Vec<Self>> {
        probe.sites.iter().map(|probed| Self::new(target, probed)).collect()
    }

    fn new(target: &Target<'_>, ProbedSite { site, definition, .. }: &ProbedSite) -> Result<Self> {
        let (function, file, line) = match frames_of(target, site)?.into_iter().next() {
            Some(own) => (Some(own.function), own.file, own.line),
            None => (site.function().map(Into::into), None, None),
        };
        let (arch, arguments) = (target.index().image().arch.facts(), &definition.arguments);
        let names = arguments.iter().map(|argument| argument.name.clone()).collect();
        let shapes = arguments.iter().map(|argument| Shape::of_fetch(argument.fetch_type, arch)).collect();
        let mut definition = definition.clone();
        definition.arguments.insert(0, Argument::thread_name(COMM_FIELD));
        Ok(Self { event: definition.event.clone(), function, file, line, names, definition, shapes })
    }
}
