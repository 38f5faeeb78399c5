//! Which untyped labels of a program are functions.
//!
//! Assembly that lacks a `.type` directive gives its functions plain labels. But hand-written
//! assembly also keeps tables among its code, and a breakpoint in one would change the program's data.

use probedex_schema::{Address, Arch, FlowKind, SymbolKind};

use crate::code::arch;
use crate::code::arch::instruction::ProbeKind;
use crate::input::symbols::{RawSymbol, Symbols};

/// The addresses of the labels that lie in no function, in order. `is_described` tells whether the
/// DWARF gives an address to a function.
pub(crate) fn outside_functions(symbols: &Symbols, is_described: impl Fn(Address) -> bool) -> Vec<Address> {
    let mut labels = Vec::new();
    let mut previous: Option<&RawSymbol> = None;
    for symbol in symbols.list.iter().filter(|symbol| symbol.is_code()) {
        let is_inside = previous.is_some_and(|previous| match previous.size {
            // With no size to go by, a local label is taken for a place within what comes before it.
            0 => previous.address == symbol.address || !(symbol.external || symbol.is_object),
            size => symbol.address < previous.address.plus(size),
        });
        if symbol.kind != SymbolKind::Label {
            previous = Some(symbol);
        } else if !is_inside && !is_described(symbol.address) {
            labels.push(symbol.address);
            previous = Some(symbol);
        }
    }
    labels
}

/// Whether `bytes` read as a function does: valid instructions, none of them all zeros, up to a return
/// or a jump. Nothing else tells code from a table, and a table rarely passes.
pub(crate) fn looks_like_code(arch: Arch, bytes: &[u8], address: Address) -> bool {
    let mut verdict = None;
    arch::decode(arch, ProbeKind::Uprobe, bytes, address, |instruction| {
        let is_zeros = bytes[instruction.offset..].iter().take(instruction.length).all(|&byte| byte == 0);
        let is_last = instruction.flow.is_some_and(|flow| !matches!(flow, FlowKind::Branch(_)));
        if verdict.is_none() && (is_zeros || is_last) {
            verdict = Some(is_last);
        }
    });
    verdict == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_reaches_a_return_and_a_table_does_not() {
        let passes = |bytes: &[u8]| looks_like_code(Arch::X86_64, bytes, Address(0x1000));
        assert!(passes(&[0x48, 0x8d, 0x47, 0x01, 0xc3]), "lea 1(%rdi), %rax; ret");
        assert!(!passes(&[0x48, 0x8d, 0x47, 0x01]), "it runs off its end");
        assert!(!passes(&[0x01, 0, 0, 0, 0xc3, 0, 0, 0]), "the integers 1 and 195");
        assert!(!passes(&[0x06, 0xc3]), "an invalid opcode");
    }
}
