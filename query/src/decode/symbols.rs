//! From `name+0x12/0x40` to the functions that it can mean.
//!
//! The size is not that of the ELF symbol. The kernel keeps no sizes, and prints the distance to the next symbol.

use probedex_schema::{Address, AddressRange, ImageKind, Symbol, SymbolKind};

use super::undecoded::Undecoded;
use crate::error::Result;
use crate::target::Target;

/// The sizes of the padding that an x86 kernel can have before each function.
const PREFIX_SIZES: [u64; 4] = [0, 16, 32, 64];
/// A module's last function reaches to the end of its text, which is rounded up to pages and may hold trampolines.
const MODULE_TAIL: u64 = 2 * 4096;

/// The code of each function of `target` that is called `name` and, if `size` is given, has that size.
pub(super) fn functions_named(
    target: &Target<'_>,
    name: &str,
    size: Option<u64>,
) -> Result<std::result::Result<Vec<AddressRange>, Undecoded>> {
    let mut namesakes = target.index.symbols_named(name)?;
    namesakes.retain(|symbol| {
        let is_code = matches!(symbol.kind, SymbolKind::Function | SymbolKind::Label | SymbolKind::Resolver);
        symbol.object == target.object.id && is_code
    });
    // The first list has those whose size is as the kernel prints it, and the second as `nm -S` does.
    let (mut as_printed, mut as_linked, mut other_sizes) = (Vec::new(), Vec::new(), Vec::new());
    for symbol in &namesakes {
        let Some(start) = symbol.address else { continue };
        let room = Room::of(target, symbol, start)?;
        match size {
            None => as_printed.push(AddressRange::sized(start, room.size.max(symbol.size))),
            Some(size) if room.fits(size, symbol, target) => {
                as_printed.push(AddressRange::sized(start, size))
            }
            Some(size) if size == symbol.size => as_linked.push(AddressRange::sized(start, size)),
            Some(_) => other_sizes.push(room.size),
        }
    }
    let mut found = if as_printed.is_empty() { as_linked } else { as_printed };
    found.dedup();
    other_sizes.sort_unstable();
    other_sizes.dedup();
    Ok(if !found.is_empty() {
        Ok(found)
    } else if other_sizes.is_empty() {
        Err(Undecoded::NoSymbol)
    } else {
        Err(Undecoded::SizeMismatch(other_sizes))
    })
}

/// The bytes from a symbol to whatever the kernel lists next.
struct Room {
    size: u64,
    /// Whether the symbol is the last of a module's section. The loader decides what follows it then.
    is_open: bool,
}

impl Room {
    fn of(target: &Target<'_>, symbol: &Symbol, start: Address) -> Result<Self> {
        let segment = target.object.segments.iter().find(|segment| segment.range.contains(start));
        let section_end =
            segment.filter(|_| target.kind() == ImageKind::Module).map(|segment| segment.range.end);
        let later = AddressRange { start: start.plus(1), end: section_end.unwrap_or(target.object.end) };
        Ok(match target.index.first_symbol_in(later)? {
            Some(Symbol { address: Some(next), prefix_size, .. }) => {
                let size = (next.offset_from(start) as u64).saturating_sub(prefix_size.unwrap_or(0).into());
                Self { size, is_open: false }
            }
            _ => Self {
                size: section_end.map_or(symbol.size, |end| end.offset_from(start) as u64),
                is_open: true,
            },
        })
    }

    fn fits(&self, size: u64, symbol: &Symbol, target: &Target<'_>) -> bool {
        if size < symbol.size.min(self.size) {
            false
        } else if self.is_open {
            size <= self.size.saturating_add(MODULE_TAIL)
        } else if target.has_old_index() {
            // Format 1 does not have the prefixes.
            PREFIX_SIZES.iter().any(|&prefix| self.size.checked_sub(prefix) == Some(size))
        } else {
            size == self.size
        }
    }
}
