//! Drafts from BTF, the short description of its types and functions that a kernel keeps in memory.
//!
//! | Module | Job |
//! |---|---|
//! | `reader`, `cycles` | Split the bytes into entries, and refuse what is damaged |
//! | `shapes`, `spelling`, `types` | Draft the types |
//! | `prototypes` | Decides which prototypes are those of the code that has their name |
//! | `convention`, `functions` | Draft those functions, with the places of their parameters |
//!
//! BTF has no compile units, so all of an object is one unit.

mod convention;
mod cycles;
mod functions;
mod prototypes;
mod reader;
mod shapes;
mod spelling;
mod types;

use std::sync::Arc;

use probedex_schema::{Arch, Codegen, ObjectId, SymbolKind};
use rayon::prelude::*;

pub(crate) use self::reader::Btf;
use self::reader::{Id, Kind};
use self::types::Types;
use crate::draft::{DraftGlobal, DraftUnit, Key, PerThread, Pool, UnitNumber};
use crate::error::BtfFault;
use crate::input::symbols::Symbols;

/// Reads and checks the BTF of a kernel, or of a module of the kernel that has `base`.
pub(crate) fn parse<'a>(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Btf<'a>, BtfFault> {
    let btf = Btf::parse(bytes, base)?;
    cycles::check(&btf)?;
    Ok(btf)
}

/// What BTF does not say of how a kernel was compiled.
#[derive(Clone, Copy)]
pub(crate) struct Build {
    pub(crate) arch: Arch,
    /// GCC gives a new name to a function whose parameters it changes. clang keeps that of a static one.
    pub(crate) is_by_gcc: bool,
    pub(crate) char_is_signed: bool,
}

/// The unit of `object`, which `btf` describes.
pub(crate) fn read(
    object: ObjectId,
    btf: &Btf<'_>,
    symbols: &Symbols,
    build: Build,
    pools: &PerThread<Pool>,
) -> DraftUnit {
    let types = Types::new(btf, object, build.char_is_signed);
    let draft_functions = || {
        let mut unit =
            DraftUnit { pool: pools.place(), codegen: Some(Codegen::Optimized), ..DraftUnit::default() };
        let believed = prototypes::believed(btf, symbols, !build.is_by_gcc);
        functions::draft(&believed, types, (object, build.arch), &mut unit, &mut pools.get());
        unit
    };
    let draft_types =
        || btf.ids().into_par_iter().flat_map_iter(|id| types.drafts(Id(id))).collect::<Vec<_>>();
    let (mut unit, drafts) = rayon::join(draft_functions, draft_types);
    unit.definitions.extend(drafts.iter().filter(|(_, draft)| draft.name_key.is_some()).map(|&(key, _)| key));
    let mut pool = pools.get();
    drafts.into_iter().for_each(|(key, draft)| pool.types.insert(key, draft));
    unit.globals.extend(per_cpu_variables(types, symbols).map(|global| (UnitNumber(0), Arc::new(global))));
    unit
}

/// A kernel's BTF has the types of its per-CPU variables, and of no others. Their symbols say where they are.
fn per_cpu_variables(types: Types<'_>, symbols: &Symbols) -> impl Iterator<Item = DraftGlobal> {
    types.btf.entries().filter(|(_, entry)| entry.kind == Kind::Variable).filter_map(move |(_, entry)| {
        let name = types.btf.name(entry.name);
        symbols.unique(name).filter(|symbol| symbol.kind == SymbolKind::PerCpu && symbol.external)?;
        Some(DraftGlobal {
            identity: Key::of(name),
            name: name.into(),
            scope: None,
            linkage_name: None,
            file: None,
            line: 0,
            type_key: types.key(entry.target()),
            external: true,
            defined: true,
            location: None,
        })
    })
}
