//! The source line of each of many addresses.

use probedex_schema::{Address, AddressRange, Index, LineBlock};

use crate::error::Result;
use crate::site::SourceLine;
use crate::target::AddressFinder;

/// The pages of the line table that some addresses are in. Only reading them needs the index, so another thread
/// can decode them.
pub(super) struct LinePages<'a> {
    /// In order.
    addresses: &'a [Address],
    /// How many of the addresses each page has, and its blocks.
    pages: Vec<(usize, Vec<LineBlock>)>,
}

impl<'a> LinePages<'a> {
    pub(super) fn read(index: &Index, addresses: &'a [Address]) -> Result<Self> {
        let mut pages = Vec::new();
        for in_page in addresses.chunk_by(|a, b| LineBlock::page_of(*a) == LineBlock::page_of(*b)) {
            pages.push((in_page.len(), index.line_blocks_at(AddressRange::sized(in_page[0], 1))?));
        }
        Ok(Self { addresses, pages })
    }

    /// The line of the instruction at each address.
    pub(super) fn lines(&self) -> Vec<Option<SourceLine>> {
        let (finder, mut lines) = (AddressFinder::new(self.addresses), vec![None; self.addresses.len()]);
        for (count, blocks) in &self.pages {
            let mut found = 0;
            for block in blocks {
                for row in block.rows().filter(|row| row.size > 0) {
                    for position in finder.positions_in(row.range()) {
                        if lines[position].is_none() {
                            lines[position] = Some((block.file, row.line));
                            found += 1;
                        }
                    }
                }
                if found >= *count {
                    break;
                }
            }
        }
        lines
    }
}
