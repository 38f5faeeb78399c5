//! How each function of a Go program is called.

use foldhash::{HashMap, HashSet};
use probedex_schema::{Address, AddressRange, Arch, Code, Flow, FlowKind, GoCall, GoConvention};

use super::table::{Function, FunctionTable};
use crate::code::destinations::Destinations;

/// Gives its [`GoCall`] to each of `stretches` that starts a function of `table`.
pub(crate) fn describe<B>(table: &FunctionTable<'_>, stretches: &mut [(Code, B)], code: &Destinations<'_>) {
    // Only these architectures' conventions are known here.
    if !matches!(code.arch, Arch::X86_64 | Arch::Arm64) {
        return;
    }
    let grows_stack = |range| {
        let mut callees = code.of(range).into_iter().flat_map(|callee| code.symbols.at(callee));
        callees.any(|symbol| symbol.name.starts_with("runtime.morestack"))
    };
    for function in table.functions() {
        let symbols = code.symbols.at(function.entry);
        let place = stretches.binary_search_by_key(&function.entry, |(stretch, _)| stretch.address);
        let Some(place) = place.ok().filter(|_| symbols.iter().any(|symbol| symbol.is_go)) else { continue };
        let convention = if function.is_assembly {
            GoConvention::Assembly
        } else if symbols.iter().any(|symbol| symbol.name.ends_with(".abi0")) {
            GoConvention::Stack
        } else {
            GoConvention::Registers
        };
        let stretch = &mut stretches[place].0;
        let stack_check = stack_check(function.entry, stretch.flows(), grows_stack).unwrap_or(0);
        let argument_bytes = function.argument_bytes.unwrap_or(0);
        stretch.go_call = Some(GoCall { convention, argument_bytes, stack_check });
    }
}

/// The bytes with which the function at `entry` checks for room on the stack. A goroutine's stack starts
/// small, and the scheduler also makes the check fail to take the processor away:
///
/// ```text
/// entry:  cmp  0x10(%r14),%rsp
///         jbe  grow                    a very large frame has two such branches
///         push %rbp                    each call gets here once
///         ...
/// grow:   call runtime.morestack
///         jmp  entry
/// ```
fn stack_check(
    entry: Address,
    flows: impl Iterator<Item = Flow>,
    grows_stack: impl Fn(AddressRange) -> bool,
) -> Option<u8> {
    let mut flows = flows.peekable();
    let mut last = flows.next()?;
    let FlowKind::Branch(grow) = last.kind else { return None };
    while let Some(next) = flows.next_if(|next| next.kind == last.kind) {
        last = next;
    }
    let back = flows.find(|flow| flow.end > grow).filter(|flow| flow.kind == FlowKind::Jump(entry))?;
    let length = u8::try_from(last.end.offset_from(entry)).ok()?;
    grows_stack(AddressRange { start: grow, end: back.end }).then_some(length)
}

/// The entries of the functions that only pass a call on to their namesake in the other convention. Go's
/// assembly and its compiled code call each other through these.
pub(crate) fn convention_wrappers(table: &FunctionTable<'_>) -> HashSet<Address> {
    // Before Go 1.21, the table has one name for all the instances of a generic function.
    let is_plain = |function: &Function<'_>| !function.name.contains(&b'[');
    let (mut first_of_name, mut wrappers) = (HashMap::default(), HashSet::default());
    for function in table.functions().filter(is_plain) {
        if let Some(other) = first_of_name.insert(function.name, function) {
            match [function, other].map(|function| table.is_generated(&function)) {
                [true, false] => drop(wrappers.insert(function.entry)),
                [false, true] => drop(wrappers.insert(other.entry)),
                _ => {}
            }
        }
    }
    wrappers
}

#[cfg(test)]
mod tests {
    use FlowKind::{Branch, Jump, Leave};

    use super::*;

    #[test]
    fn a_check_ends_after_its_last_branch_to_the_code_that_grows_the_stack() {
        let (entry, grow) = (Address(0), Address(40));
        let check = |flows: &[(u64, FlowKind)], calls_morestack: bool| {
            let flows = flows.iter().map(|&(end, kind)| Flow { end: Address(end), kind });
            stack_check(entry, flows, |range| calls_morestack && range.start == grow)
        };
        let plain = [(6, Branch(grow)), (20, Branch(Address(30))), (40, Leave), (50, Jump(entry))];
        assert_eq!(check(&plain, true), Some(6));
        assert_eq!(
            check(&[(12, Branch(grow)), (18, Branch(grow)), (40, Leave), (50, Jump(entry))], true),
            Some(18)
        );
        // A loop at the start of a function has the same jumps.
        assert_eq!(check(&plain, false), None);
        assert_eq!(check(&[(6, Branch(grow)), (40, Leave), (50, Leave)], true), None);
    }
}
