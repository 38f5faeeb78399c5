//! Drafts of the functions that BTF describes. Each is a body whose parameters have a place at its entry alone.

use probedex_schema::{AddressRange, Arch, ObjectId};

use super::convention::Places;
use super::prototypes::Described;
use super::reader::Id;
use super::types::Types;
use crate::draft::{
    DraftBody, DraftDeclaration, DraftInstance, DraftLocation, DraftUnit, DraftVariable, DraftVariables, Key,
    Ownership, Pool,
};

/// The parameter of the weak stub that stands in for a system call that is not built. pahole often takes the
/// stub's prototype for that of the real call, whose parameter is `regs`.
const STUB_PARAMETER: &str = "__unused";

/// Adds `functions`, which are in address order, to `unit`.
pub(super) fn draft(
    functions: &[Described<'_>],
    types: Types<'_>,
    (object, arch): (ObjectId, Arch),
    unit: &mut DraftUnit,
    pool: &mut Pool,
) {
    // GCC folds functions that have the same code into one body, which keeps all their symbols.
    for sharers in functions.chunk_by(|a, b| a.symbol.address == b.symbol.address) {
        for &Described { symbol, prototype, .. } in sharers {
            let Some(prototype) = types.btf.entry(prototype) else { continue };
            let mut variables = Vec::new();
            let (mut places, first_location) =
                (Places::new(types.btf, arch, prototype), unit.locations.len() as u32);
            for (variable, (name, type_id)) in
                (0..).zip(prototype.parameters().take_while(|&(_, id)| id != Id(0)))
            {
                let name = types.btf.name(name);
                variables.push((
                    name,
                    DraftVariable {
                        type_key: types.key(type_id).into(),
                        line: 0,
                        parameter: true,
                        nested: false,
                    },
                ));
                if let Some(place) = places.next(type_id).filter(|_| name != STUB_PARAMETER) {
                    let location = pool.locations.id(&place, arch);
                    pool.locations.count_use(location);
                    unit.locations.push(DraftLocation { variable, location, start: (0, 0), end: (1, 0) });
                }
            }
            let declaration = DraftDeclaration {
                returns: types.key(prototype.target()).into(),
                external: symbol.external,
                variables: DraftVariables::new(&variables),
                ..DraftDeclaration::bare(object, None, symbol.name.clone())
            };
            let (key, place) = (Key::of((object, symbol.address, &symbol.name)), unit.instances.len() as u32);
            pool.declarations.insert(key, declaration);
            unit.ranges.push(AddressRange::sized(symbol.address, symbol.size));
            unit.instances.push(DraftInstance {
                body: Some(place).into(),
                ownership: if sharers.len() > 1 { Ownership::Shared } else { Ownership::Sole },
                ranges: place..place + 1,
                locations: first_location..unit.locations.len() as u32,
                ..DraftInstance::new(key, symbol.address)
            });
            let linked_as = symbol.name.clone();
            unit.bodies.push(DraftBody {
                frame_size: None,
                instances: place..place + 1,
                linked_as,
                symbol: None,
                is_mangled: false,
            });
        }
    }
}
