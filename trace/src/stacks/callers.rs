//! From the addresses that the kernel recorded to the frames that they show to be true.

use std::sync::Arc;

use probedex_indexer::{FrameLink, FrameLinks};

use super::call_stack::{CallStack, Frame, StackEnd};
use crate::code::{LoadBias, RunningCode};
use crate::error::Result;

/// `FTRACE_STACK_ENTRIES`: the addresses in a record of a program's stack.
const USER_ADDRESSES: usize = 8;

/// The kernel's stack starts a little after a probe's address, since the breakpoint or the call has run.
const PAST_PROBE: u64 = 16;

/// What the event's own record says about the top of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The function is running, and its probe fired at this address.
    Inside(u64),
    /// The same in a program, at an instruction where the function has no frame pointer of its own.
    Frameless {
        return_address: u64,
        /// Whether the register still has the caller's.
        keeps_callers_frame: bool,
    },
    /// The function has returned to this address.
    Returned(u64),
}

/// What it takes to unwind the stacks of one site.
pub struct Unwinding<'a> {
    pub code: &'a RunningCode<'a>,
    /// For a program.
    pub links: Option<&'a FrameLinks>,
    /// The site's function, and those that it is inlined in.
    pub own_frames: &'a [Frame],
}

impl Unwinding<'_> {
    pub fn stack(&self, start: Start, recorded: &[u64], bias: LoadBias) -> Result<Arc<CallStack>> {
        let (callers, end) = match self.links {
            None => kernel_callers(start, recorded),
            Some(links) => program_callers(start, recorded, |address| {
                let linked = self.code.link_address(address, bias).ok_or(StackEnd::OutsideProgram)?;
                links.at(linked).ok_or(StackEnd::NoFramePointer)
            }),
        };
        let mut frames = self.own_frames.to_vec();
        for address in callers {
            // The instruction at a return address can belong to the next line.
            let call = self.code.instruction_at(address.wrapping_sub(1), bias)?;
            let plain = Frame { module: call.module.clone(), ..Frame::default() };
            for (depth, frame) in (1..).zip(call.frames.iter()) {
                let (function, file) = (Some(frame.function.clone()), frame.file.clone());
                let is_inlined = depth < call.frames.len();
                frames.push(Frame { function, file, line: frame.line, is_inlined, ..plain.clone() });
            }
            if call.frames.is_empty() {
                let function = call.symbol.as_ref().map(|(name, _)| name.clone());
                frames.push(Frame { address: function.is_none().then_some(address), function, ..plain });
            }
        }
        Ok(CallStack { frames, end }.into())
    }
}

/// The kernel's own unwinder is trusted. Only the frames of the probe itself are dropped.
fn kernel_callers(start: Start, recorded: &[u64]) -> (Vec<u64>, Option<StackEnd>) {
    let callers = match start {
        Start::Returned(address) | Start::Frameless { return_address: address, .. } => {
            match recorded.iter().position(|&other| other == address) {
                Some(first) => &recorded[first..],
                None => return (vec![address], Some(StackEnd::NotRecorded)),
            }
        }
        Start::Inside(probe) => {
            let own = recorded.iter().position(|address| address.wrapping_sub(probe) < PAST_PROBE);
            &recorded[own.map_or(0, |own| own + 1)..]
        }
    };
    (callers.into(), callers.is_empty().then_some(StackEnd::NotRecorded))
}

/// The kernel records the instruction pointer, and then follows `%rbp` blindly. If a function keeps no frame
/// pointer, that silently skips its caller or leads astray. So each address is taken only if the function
/// before it is known to keep one.
fn program_callers(
    start: Start,
    recorded: &[u64],
    link_at: impl Fn(u64) -> Result<FrameLink, StackEnd>,
) -> (Vec<u64>, Option<StackEnd>) {
    let mut callers = match start {
        Start::Inside(_) => Vec::new(),
        Start::Frameless { return_address, keeps_callers_frame: false } => {
            return (vec![return_address], Some(StackEnd::NoFramePointer));
        }
        Start::Frameless { return_address, .. } | Start::Returned(return_address) => vec![return_address],
    };
    let mut chain = recorded.iter().skip(1);
    let end = loop {
        let address = match (callers.last(), start) {
            (Some(return_address), _) => Some(return_address.wrapping_sub(1)),
            (None, Start::Inside(probe)) => Some(probe),
            (None, _) => None,
        };
        match address.map_or(Ok(FrameLink::NoCaller), &link_at) {
            Ok(FrameLink::FramePointer) => {}
            Ok(FrameLink::NoCaller) => break None,
            Ok(FrameLink::Stack(_)) => break Some(StackEnd::NoFramePointer),
            Err(end) => break Some(end),
        }
        match chain.next() {
            Some(&address) => callers.push(address),
            None if recorded.len() == USER_ADDRESSES => break Some(StackEnd::TooDeep),
            None => break Some(StackEnd::NotRecorded),
        }
    };
    (callers, end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_unwound_only_as_far_as_it_keeps_frame_pointers() {
        use StackEnd::{NoFramePointer, NotRecorded, OutsideProgram, TooDeep};
        let link_at = |address| match address {
            0..100 => Ok(FrameLink::FramePointer),
            100..200 => Ok(FrameLink::Stack(3)),
            _ => Err(OutsideProgram),
        };
        let frameless = |keeps_callers_frame| Start::Frameless { return_address: 5, keeps_callers_frame };
        let cases: [(Start, &[u64], &[u64], StackEnd); 7] = [
            (Start::Inside(1), &[1, 10, 20, 300, 30], &[10, 20, 300], OutsideProgram),
            (Start::Inside(1), &[1, 10, 150, 30], &[10, 150], NoFramePointer),
            (Start::Inside(150), &[150, 10], &[], NoFramePointer),
            (frameless(true), &[1, 10], &[5, 10], NotRecorded),
            (frameless(false), &[1, 10], &[5], NoFramePointer),
            (Start::Returned(5), &[5, 300], &[5, 300], OutsideProgram),
            (Start::Inside(1), &[1, 2, 3, 4, 5, 6, 7, 8], &[2, 3, 4, 5, 6, 7, 8], TooDeep),
        ];
        for (start, recorded, callers, end) in cases {
            assert_eq!(program_callers(start, recorded, link_at), (callers.into(), Some(end)), "{start:?}");
        }
    }

    #[test]
    fn a_kernel_stack_starts_at_the_caller() {
        assert_eq!(kernel_callers(Start::Inside(100), &[900, 101, 200, 300]), (vec![200, 300], None));
        assert_eq!(kernel_callers(Start::Returned(200), &[200, 300]), (vec![200, 300], None));
        assert_eq!(kernel_callers(Start::Returned(200), &[900]), (vec![200], Some(StackEnd::NotRecorded)));
    }
}
