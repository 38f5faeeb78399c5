//! The first phase: reading the input and its modules, all in parallel.
//!
//! An *object* is a vmlinux, a module or a program. Each goes through four steps:
//!
//! 1. [`Opened::new`] opens it and its debug file.
//! 2. [`Opened::read_source`] has a source turn its debuginfo into drafts.
//! 3. [`Opened::prepare`] reads what needs no debuginfo, such as symbols and the kernel's tables. For the
//!    first object, this runs beside step 2, and so do the modules and the writing of all symbols.
//! 4. [`Opened::finish`] joins the two, decodes the code, and decides which entries take a probe.
//!
//! A running kernel has no such files, and [`running`] reads it.

mod assembly;
mod bodies;
mod calls;
mod context;
mod entries;
mod folding;
mod globals;
mod opened;
mod progress;
pub(crate) mod running;
mod wrappers;

use std::path::{Path, PathBuf};

use probedex_schema::{Address, Arch, Image, ImageKind, ObjectId, Symbol, SymbolKind};
use rayon::prelude::*;

use self::context::Context;
use self::opened::Opened;
use self::progress::Progress;
use crate::code::kernel::facts::{self, KernelFacts};
use crate::draft::{DraftObject, PerThread, Pool};
use crate::error::{Error, Problem, Result};
use crate::input::locate::{self, Locator, module_name_of_path};
use crate::sources::symbols::records;
use crate::timing;

/// A module has no address until it is loaded, so the index makes one up, in a region that no vmlinux uses.
const UPPER_MODULE_REGION: u64 = 0xffff_f000_0000_0000;
const LOWER_MODULE_REGION: u64 = 0x7000_0000_0000;
/// The bytes of that region that each module is given.
const MODULE_STRIDE: u64 = 1 << 30;

pub(crate) struct Drafts {
    pub(crate) image: Image,
    pub(crate) objects: Vec<DraftObject>,
    pub(crate) pools: Vec<Pool>,
}

impl Drafts {
    /// Settles what depends on all of the `objects`.
    fn new(image: Image, mut objects: Vec<DraftObject>, pools: PerThread<Pool>) -> Self {
        for position in 1..objects.len() {
            objects[position].record.first_unit = objects[position - 1].record.units().end;
        }
        Self { image, objects, pools: pools.into_vec() }
    }
}

/// Is given the finished symbols of each object, which can be long before the reading ends.
pub(crate) type OnSymbols<'a> = &'a mut (dyn FnMut(&[&[Symbol]]) -> Result<()> + Send);

/// Settles what depends on the symbols of all `objects`, and hands those on. No later step needs those of data.
fn finish_symbols(mut objects: Vec<&mut DraftObject>, on_symbols: OnSymbols<'_>) -> Result<()> {
    records::settle_uniqueness(&mut objects);
    on_symbols(&objects.iter().map(|object| &object.symbols[..]).collect::<Vec<_>>())?;
    for object in objects {
        object.symbols.retain(|symbol| symbol.kind != SymbolKind::Data);
        object.symbols.shrink_to_fit();
    }
    Ok(())
}

fn file_size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

pub(crate) fn read(input: &Path, locator: Locator<'_>, on_symbols: OnSymbols<'_>) -> Result<Drafts> {
    let options = locator.options;
    let main = Opened::new(ObjectId(0), input, options.debug_file.as_deref(), 0, locator)?;
    if options.modules.is_some() && main.kind != ImageKind::Kernel {
        return Err(Problem::ModulesWithoutKernel.at(input));
    }
    let modules = options.modules.as_deref().map_or(Ok(Vec::new()), locate::modules_in)?;
    let total = file_size(input) + modules.iter().map(|path| file_size(path)).sum::<u64>();
    let progress = Progress::new(locator.observer, total);
    let mut context = Context {
        locator,
        progress,
        pools: Pool::for_each_thread(),
        dwarf_scratch: PerThread::new(Default::default),
    };

    let symbols = std::sync::OnceLock::new();
    let beside_the_source = || {
        let (image, facts, mut prepared) = timing::parallel(|| {
            let read = main.symbols()?;
            let symbols = symbols.get_or_init(|| read);
            let facts = main.kernel_facts(symbols)?;
            let image = main.image(symbols, facts.as_ref(), options.installed_as.as_deref())?;
            main.prepare(symbols, facts.as_ref()).map(|prepared| (image, facts, prepared))
        })?;
        let mut modules =
            facts.map_or(Ok(Vec::new()), |facts| read_modules(&modules, &image, &facts, &context))?;
        let objects = [&mut prepared.draft].into_iter().chain(&mut modules).collect();
        timing::parallel(|| finish_symbols(objects, on_symbols))?;
        Ok::<_, Error>((image, prepared, modules))
    };
    let (rest, from_source) = rayon::join(beside_the_source, || main.read_source(file_size(input), &context));
    let (image, prepared, modules) = rest?;
    // The run has no more use for what the walk has kept at hand.
    context.dwarf_scratch = PerThread::new(Default::default);
    main.debug_or_binary().bytes.release();
    let objects = [main.finish(from_source?, prepared, &context)].into_iter().chain(modules).collect();
    Ok(Drafts::new(image, objects, context.pools))
}

fn read_modules(
    paths: &[PathBuf],
    kernel: &Image,
    facts: &KernelFacts,
    context: &Context<'_>,
) -> Result<Vec<DraftObject>> {
    // Modules go in the kernel's half of the address space, where signed and unsigned order agree.
    let is_upper_half = kernel.text_start.is_some_and(|start| (start.0 as i64) < 0);
    let region = if is_upper_half { UPPER_MODULE_REGION } else { LOWER_MODULE_REGION };
    let read = |(position, path): (usize, &PathBuf)| {
        let (id, bias) = (ObjectId(position as u32 + 1), region + position as u64 * MODULE_STRIDE);
        let draft = timing::parallel(|| read_module(id, path, bias, kernel.arch, facts, context));
        draft.or_else(|error| {
            if context.locator.options.require_all_modules {
                return Err(error);
            }
            // The path is left out, so that the index does not depend on where the tree is.
            let reason = match error {
                Error::Input { problem, .. } => problem.to_string(),
                other => other.to_string(),
            };
            context.locator.observer.unreadable_module(path, &reason);
            Ok(DraftObject::unreadable(id, module_name_of_path(path), Address(bias), reason))
        })
    };
    // Collected whole, so that the first bad module is the one reported, whatever the timing.
    paths.par_iter().with_max_len(1).enumerate().map(read).collect::<Vec<_>>().into_iter().collect()
}

fn read_module(
    id: ObjectId,
    path: &Path,
    bias: u64,
    arch: Arch,
    facts: &KernelFacts,
    context: &Context<'_>,
) -> Result<DraftObject> {
    let module = Opened::new(id, path, None, bias, context.locator)?;
    let foreign = match facts::module_release(&module.binary)?.zip(facts.release.as_ref()) {
        _ if module.kind != ImageKind::Module => Some("it is a linked program".into()),
        _ if module.binary.arch != arch => Some(format!("it is for {}", module.binary.arch.label())),
        Some((built_for, release)) if built_for != *release => {
            Some(format!("it is for {built_for}, not {release}"))
        }
        _ => None,
    };
    if let Some(reason) = foreign {
        return Err(Problem::ForeignModule(reason).at(path));
    }
    let symbols = module.symbols()?;
    let prepared = module.prepare(&symbols, Some(facts))?;
    Ok(module.finish(module.read_source(file_size(path), context)?, prepared, context))
}
