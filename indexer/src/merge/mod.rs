//! The second phase: joining what the threads have drafted, and giving out ids.
//!
//! Which thread read which unit differs from run to run. Every order here therefore depends on content
//! alone, so that the same input always gives the same index.

pub(crate) mod calls;
mod files;
mod functions;
mod instances;
mod locations;
mod remapped;
mod scopes;
mod source_lines;
mod type_sources;
mod types;

use probedex_schema::{Arch, LineBlock, PackedLines};

use self::calls::CallGraph;
use self::files::Files;
pub(crate) use self::functions::Function;
pub(crate) use self::instances::{Instances, NumberedUnit};
use self::locations::Locations;
pub(crate) use self::types::MergedType;
use self::types::Types;
use crate::draft::{DraftObject, Key, Pool, SharedDrafts};
use crate::timing;

/// Everything that the objects share or that had to be numbered across them.
pub(crate) struct Merged {
    pub(crate) files: Files,
    pub(crate) locations: Locations,
    pub(crate) types: Types,
    /// In the order of their ids.
    pub(crate) functions: Vec<Function>,
    /// In the order of their pages.
    pub(crate) lines: Vec<LineBlock>,
    pub(crate) calls: CallGraph,
}

/// Merges the threads' `pools`. It also moves the instances and the lines out of the units of `objects`, and
/// tells each stretch of their code the id of its body.
pub(crate) fn merge(objects: &mut [DraftObject], pools: Vec<Pool>, arch: Arch) -> (Merged, Instances) {
    let (mut files, mut locations, mut type_sources) = (Vec::new(), Vec::new(), Vec::new());
    // Every pool has a handle on the same types and declarations.
    let (mut types, mut declarations) = Default::default();
    for pool in pools {
        (types, declarations) = (pool.types, pool.declarations);
        files.extend(pool.files.into_values());
        locations.push(pool.locations);
        type_sources.push(pool.type_sources);
    }
    let mut declarations = SharedDrafts::take_all(declarations);
    source_lines::fill_in(&mut declarations, objects);
    scopes::fill_in(&mut declarations, objects);
    let units = objects.iter_mut().flat_map(|object| &mut object.units);
    let lines: Vec<_> = units.map(|unit| std::mem::take(&mut unit.lines)).collect();

    let number_files = || {
        let type_sources = type_sources::choose(type_sources, &mut files);
        let files = files::number(files);
        (type_sources, line_blocks(lines, &files), files)
    };
    let number_functions = || functions::number(declarations, objects);
    let number_types = || types::number(SharedDrafts::take_all(types), objects);
    let number_rest =
        || rayon::join(|| calls::number(objects), || locations::number(locations, objects, arch));
    let (first_half, second_half) = rayon::join(
        || rayon::join(number_functions, || timing::parallel(number_files)),
        || timing::parallel(|| rayon::join(number_types, number_rest)),
    );
    let ((functions, instance_ids), (type_sources, lines, files)) = first_half;
    let (mut types, (calls, locations)) = second_half;
    types.set_sources(type_sources, &files);
    (Merged { files, locations, types, functions, lines, calls }, Instances::take(objects, instance_ids))
}

/// The blocks of all units, in the order of their pages. Those of one page stay in the order of their units.
fn line_blocks(of_units: Vec<Vec<(Key, PackedLines)>>, files: &Files) -> Vec<LineBlock> {
    let mut blocks = Vec::with_capacity(of_units.iter().map(Vec::len).sum());
    let block = |(file, lines)| LineBlock { file: files.ids[&file], lines };
    blocks.extend(of_units.into_iter().flatten().map(block));
    blocks.sort_by_cached_key(LineBlock::page);
    blocks
}
