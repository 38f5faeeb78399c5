//! Ending with a message when an input shrinks while it is indexed.
//!
//! Inputs are mapped, and reading a page past a file's new end raises SIGBUS. The thread cannot go on:
//! each time that its handler returns it faults again, until another thread has ended the process.

use std::path::Path;
use std::sync::{LazyLock, Once};

use anyhow::anyhow;
use probedex_indexer::{InputWatch, Temporary};
use signal_hook::consts::SIGBUS;
use signal_hook::iterator::Signals;

use crate::errors;

static INPUTS: LazyLock<InputWatch> = LazyLock::new(InputWatch::default);

/// Call this before the indexer opens `path`.
pub fn watch(path: &Path) {
    static START: Once = Once::new();
    // If this fails, SIGBUS kills the run, and the next one removes its temporary file.
    START.call_once(|| drop(catch_bus_error()));
    INPUTS.add(path);
}

fn catch_bus_error() -> std::io::Result<()> {
    // The thread starts first, since without it a faulting thread would go round for ever.
    let mut signals = Signals::new([0; 0])?;
    let handle = signals.handle();
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| report_and_exit()))?;
    // SAFETY: the default action is valid for any signal. It replaces the handler with which Rust looks
    // for a stack overflow, which on Linux is SIGSEGV. signal-hook would call that handler first, and
    // it would put the default action back.
    #[allow(unsafe_code)]
    unsafe {
        libc::signal(SIGBUS, libc::SIG_DFL);
    }
    handle.add_signal(SIGBUS)
}

fn report_and_exit() {
    let error = match INPUTS.check() {
        Err(changed) => changed.into(),
        Ok(()) => {
            anyhow!("part of an input could not be read (SIGBUS); it was cut short, or its disk failed")
        }
    };
    let status = errors::report(&error);
    Temporary::remove_all_for_exit();
    signal_hook::low_level::exit(status.into())
}
