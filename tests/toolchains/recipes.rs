//! Probes as a reader that computes would set them, and the values that it would get from their hits.

use std::path::PathBuf;

use probedex_query::{Datum, Element, Format, Hit, Index, Options, ProbedSite, Request, Spec, Target};

use crate::support::Scratch;

/// The field that stands in for the kernel's `__probe_ip`.
const PROBE_ADDRESS: &str = "probe_ip";

/// The index of a program.
pub struct Computer {
    index: Index,
    program: PathBuf,
}

impl Computer {
    pub fn new(scratch: &Scratch, input: &str, probed: &str) -> Self {
        scratch.probedex(&["index", input, "-o", "computing.db"]).ok();
        Self { index: Index::open(scratch.path("computing.db")).unwrap(), program: scratch.path(probed) }
    }

    /// The sites of `spec`, or none if it fails.
    pub fn all_sites(&self, spec: &str) -> Vec<ProbedSite> {
        self.resolve(spec, Options::default())
    }

    /// Like [`Self::all_sites`], without inlined copies and with no limit.
    pub fn body_sites(&self, spec: &str) -> Vec<ProbedSite> {
        let mut options = Options::default();
        (options.inlines, options.max_sites) = (false, usize::MAX);
        self.resolve(spec, options)
    }

    fn resolve(&self, spec: &str, mut options: Options) -> Vec<ProbedSite> {
        let target = Target::new(&self.index).unwrap().with_path(self.program.clone());
        options.computes = true;
        let probe = Request::new(options).resolve(&target, &Spec::parse(spec).unwrap());
        probe.map(|probe| probe.sites).unwrap_or_default()
    }

    /// The sites of `spec`, if any of them has a value that has to be computed from one hit.
    pub fn sites(&self, spec: &str) -> Vec<ProbedSite> {
        let sites = self.all_sites(spec);
        let computes = sites.iter().flat_map(|site| &site.values).any(|value| value.field().is_none());
        let needs_entry = sites.iter().any(|site| site.entry.is_some());
        if computes && !needs_entry { sites } else { Vec::new() }
    }

    /// The line for `uprobes.py`.
    pub fn definition(&self, site: &ProbedSite) -> String {
        let image = self.index.image();
        match image.arch.facts().program_counter.filter(|_| !image.fixed_addresses) {
            Some(counter) => format!("{} {PROBE_ADDRESS}={counter}:u64", site.definition),
            None => site.definition.to_string(),
        }
    }
}

/// The `NAME=VALUE` words that `uprobes.py` recorded at a site.
struct Words<'a> {
    site: &'a ProbedSite,
    words: Vec<(&'a str, &'a str)>,
    /// The bytes of each field that is an array of 64-bit numbers, on a little-endian machine.
    arrays: Vec<Option<Vec<u8>>>,
}

impl<'a> Words<'a> {
    fn new(site: &'a ProbedSite, recorded: &'a str) -> Self {
        let words: Vec<_> = recorded.split_whitespace().filter_map(|word| word.split_once('=')).collect();
        let array = |&(_, text): &(&str, &str)| {
            let numbers = text.split('/').map(|number| number.parse().ok().map(u64::to_le_bytes));
            Some(numbers.collect::<Option<Vec<_>>>()?.concat())
        };
        Self { site, arrays: words.iter().map(array).collect(), words }
    }
}

impl Hit for Words<'_> {
    fn number(&self, field: usize) -> Option<u64> {
        let bits = 8 * self.site.definition.arguments[field].fetch_type.size(8);
        Some(self.words[field].1.parse::<i128>().ok()? as u64 & u64::MAX >> (64 - bits))
    }

    fn is_fault(&self, field: usize) -> bool {
        self.words[field].1 == "(fault)"
    }

    fn probe_address(&self) -> Option<u64> {
        let word = self.words.iter().find(|(name, _)| *name == PROBE_ADDRESS);
        word.map_or(Some(self.site.site.address().0), |(_, address)| address.parse().ok())
    }

    fn symbol_address(&self, _: &str) -> Option<u64> {
        None
    }

    fn entry_number(&self, _: usize) -> Option<u64> {
        None
    }

    fn bytes(&self, field: usize) -> Option<&[u8]> {
        self.arrays[field].as_deref()
    }
}

/// The values of `site` as `probedex trace` shows them, from the words for its fields.
pub fn data_of(site: &ProbedSite, recorded: &str) -> Vec<Datum> {
    let hit = Words::new(site, recorded);
    site.values.iter().map(|value| value.datum(&hit, &|_| None)).collect()
}

/// The words for the values of `site`, from the words for its fields.
pub fn computed_words(site: &ProbedSite, recorded: &str) -> String {
    let hit = Words::new(site, recorded);
    let words = site.values.iter().map(|value| {
        let text = match (value.field(), value.number(&hit), value.fetch_type.element) {
            (Some(field), ..) => hit.words[field].1.to_owned(),
            (_, Ok(number), Element::Integer(Format::Signed, bits)) => {
                ((number as i64) << (64 - bits) >> (64 - bits)).to_string()
            }
            (_, Ok(number), _) => number.to_string(),
            (_, Err(reason), _) => format!("({reason:?})"),
        };
        format!("{}={text}", value.name)
    });
    words.collect::<Vec<_>>().join(" ")
}
