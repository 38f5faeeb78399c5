//! The source line of each of many addresses.

use probedex_schema::{Address, AddressRange, Index, LineBlock};

use crate::error::Result;
use crate::site::SourceLine;
use crate::target::AddressFinder;

/// The line of the instruction at each of `addresses`, which are in order.
pub(super) fn lines_at(index: &Index, addresses: &[Address]) -> Result<Vec<Option<SourceLine>>> {
    let (finder, mut lines) = (AddressFinder::new(addresses), vec![None; addresses.len()]);
    for in_page in addresses.chunk_by(|a, b| LineBlock::page_of(*a) == LineBlock::page_of(*b)) {
        let mut missing = in_page.len();
        for block in index.line_blocks_at(AddressRange::sized(in_page[0], 1))? {
            for row in block.rows().filter(|row| row.size > 0) {
                for position in finder.positions_in(AddressRange::sized(row.point.address, row.size.into())) {
                    if lines[position].is_none() {
                        lines[position] = Some((block.file, row.line));
                        missing = missing.saturating_sub(1);
                    }
                }
            }
            if missing == 0 {
                break;
            }
        }
    }
    Ok(lines)
}
