//! From the place that the kernel lists for a probe back to the source, using only indexes that exist already.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use anyhow::Result;
use probedex_live::running::LoadedSymbols;
use probedex_live::{ListedProbe, builds};
use probedex_query::{ImageKind, Index, Origin, Place, Target, origin_of};
use probedex_schema::FileOffset;

use crate::args::TargetArg;
use crate::inputs::Inputs;

/// The object that a probe is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home<'a> {
    Kernel,
    Module(&'a str),
    Program(&'a str),
}

/// The kernel's spelling of a place, taken apart.
struct Spelling<'a> {
    home: Home<'a>,
    /// A program has none, and its offset is in the file.
    symbol: Option<&'a str>,
    offset: u64,
}

/// A probe with what is known of its place.
pub struct Located<'a> {
    pub probe: &'a ListedProbe,
    pub home: Home<'a>,
    /// `SYMBOL[+OFFSET]`, or a file offset.
    pub label: String,
    pub origin: Option<Origin>,
}

impl<'a> Spelling<'a> {
    fn of(place: &'a Place) -> Self {
        match place {
            Place::Kernel { module, symbol, offset } => {
                let home = module.as_deref().map_or(Home::Kernel, Home::Module);
                Self { home, symbol: Some(symbol), offset: *offset as u64 }
            }
            Place::Function(name) => Self { home: Home::Kernel, symbol: Some(name), offset: 0 },
            Place::Program { path, offset, .. } => {
                Self { home: Home::Program(path), symbol: None, offset: offset.0 }
            }
        }
    }

    fn origin(&self, target: &Target<'_>, event: &str) -> Result<Option<Origin>> {
        let address = match self.symbol {
            Some(symbol) => target.address_of(symbol)?.map(|start| start.plus(self.offset)),
            None => target.address_at(FileOffset(self.offset)),
        };
        Ok(address.map(|address| origin_of(target, address, event)).transpose()?.flatten())
    }
}

fn label(symbol: &str, offset: u64) -> String {
    if offset == 0 { symbol.into() } else { format!("{symbol}+{offset}") }
}

/// Whether `target` is the build that is at `home`.
fn is_at(target: &Target<'_>, home: Home<'_>) -> bool {
    match (home, target.kind()) {
        (Home::Kernel, ImageKind::Kernel) => builds::check_loaded(target).is_ok(),
        (Home::Module(name), ImageKind::Module) => {
            target.object().name == name && builds::check_loaded(target).is_ok()
        }
        (Home::Program(path), ImageKind::Program) => builds::check_installed(target, Path::new(path)).is_ok(),
        _ => false,
    }
}

/// Looks once for an existing index of each of `homes`. A module is covered by the index of the kernel.
fn find_indexes<'a>(
    homes: impl Iterator<Item = Home<'a>>,
    inputs: &Inputs<'_>,
    has_kernel: bool,
) -> BTreeMap<Home<'a>, Option<Index>> {
    let mut found = BTreeMap::new();
    for home in homes {
        if let Home::Program(path) = home {
            found.entry(home).or_insert_with(|| inputs.existing_index(Path::new(path)));
        } else if !has_kernel {
            found.entry(Home::Kernel).or_insert_with(|| inputs.existing_kernel_index());
        }
    }
    found
}

/// Locates `probes` with the indexes that were `named` and those in the cache. It indexes nothing else,
/// and never uses the index of another build.
pub fn locate<'a>(
    probes: &'a [ListedProbe],
    inputs: &Inputs<'_>,
    named: &[TargetArg],
) -> Result<Vec<Located<'a>>> {
    let named_kernel = inputs.named_kernel()?;
    if let Some(kernel) = named_kernel {
        builds::check_loaded(&Target::new(kernel)?)?;
    }
    let spellings: Vec<_> =
        probes.iter().map(|probe| probe.parsed_place.as_ref().map(Spelling::of)).collect();
    let homes = || spellings.iter().flatten().map(|spelling| spelling.home);
    let found = find_indexes(homes(), inputs, named_kernel.is_some());
    let kernel = named_kernel.or(found.get(&Home::Kernel).and_then(Option::as_ref));
    let mut targets = BTreeMap::<Home<'_>, Option<Target<'_>>>::new();
    for home in homes() {
        if let Entry::Vacant(entry) = targets.entry(home) {
            let mut candidates = named.iter().map(|arg| inputs.target(arg)).collect::<Result<Vec<_>>>()?;
            candidates.extend(match home {
                Home::Kernel => kernel.map(Target::new).transpose()?,
                Home::Module(name) => kernel.and_then(|kernel| Target::module(kernel, name).ok()),
                Home::Program(_) => found[&home].as_ref().map(Target::new).transpose()?,
            });
            entry.insert(candidates.into_iter().find(|target| is_at(target, home)));
        }
    }

    // Without an index, kallsyms can still turn `_stext+N` into a function. It is large, so it is read only then.
    let text_symbols = LazyCell::new(LoadedSymbols::read);
    let locate_one = |(probe, spelling): (&'a ListedProbe, Option<Spelling<'a>>)| {
        let Some(spelling) = spelling else {
            return Ok(Located { probe, home: Home::Kernel, label: probe.place.clone(), origin: None });
        };
        let Spelling { home, symbol, offset } = spelling;
        let origin = targets[&home].as_ref().map(|target| spelling.origin(target, &probe.event));
        let origin = origin.transpose()?.flatten();
        let label = match symbol {
            None => format!("{offset:#x}"),
            Some(symbol @ "_stext") if origin.is_none() => {
                let (symbol, offset) = text_symbols.symbol_at(offset).unwrap_or((symbol, offset));
                label(symbol, offset)
            }
            Some(symbol) => label(symbol, offset),
        };
        Ok(Located { probe, home, label, origin })
    };
    probes.iter().zip(spellings).map(locate_one).collect()
}
