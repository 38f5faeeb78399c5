//! How the body of a Go function is entered.

use probedex_schema::{Address, AddressRange, GoCall};

use crate::error::Result;
use crate::target::Target;

/// How the Go function that holds `address` is called, if the index knows.
pub(crate) fn call_around(target: &Target<'_>, address: Address) -> Result<Option<GoCall>> {
    Ok(target.code_at(address)?.and_then(|code| code.go_call))
}

/// The code with which a function makes sure of room on its stack.
#[derive(Clone, Copy)]
pub(crate) struct StackCheck {
    /// The test at the function's start. It changes no argument, and it runs again after `growth`.
    pub(crate) test: AddressRange,
    /// What the test branches to, at the function's end. It grows the stack, or lets another goroutine run.
    pub(crate) growth: AddressRange,
}

/// The stack check of the function that holds `address`, if it has one.
pub(crate) fn stack_check_around(target: &Target<'_>, address: Address) -> Result<Option<StackCheck>> {
    Ok(target.code_at(address)?.and_then(|code| {
        let length = code.go_call.map(|call| call.stack_check).filter(|&length| length > 0)?;
        let growth = AddressRange { start: code.flows().next()?.kind.target()?, end: code.range().end };
        Some(StackCheck { test: AddressRange::sized(code.address, length.into()), growth })
    }))
}
