//! The signals that ask a run to stop. A run that obeys one first removes its temporary files.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use probedex_indexer::Temporary;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

const STOPPING: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Response {
    /// The kernel ends the process, which has nothing to remove.
    Default,
    CleanUpAndDie,
    /// The main thread has something to undo, so it polls for the signal and ends the process itself.
    Postponed,
}

static RESPONSE: Mutex<Response> = Mutex::new(Response::Default);
/// The number of the last signal, or 0.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

fn response() -> MutexGuard<'static, Response> {
    RESPONSE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call this before making a [`Temporary`]. It starts a thread, which a plain query does without.
pub fn clean_up_on_stop() {
    let mut response = response();
    // Without the thread, a signal leaves the files for a later run to remove.
    if *response == Response::Default && watch().is_ok() {
        *response = Response::CleanUpAndDie;
    }
}

/// From now on a signal stops nothing. The caller checks [`received`], and then calls [`die_of`].
pub fn postpone() -> io::Result<()> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    // A trace under `nohup` is meant to outlive its terminal.
    for signal in STOPPING.into_iter().filter(|&signal| signal != SIGHUP || !is_ignored(signal, &status)) {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    *response() = Response::Postponed;
    Ok(())
}

/// The signal that has come since [`postpone`], if any.
pub fn received() -> Option<c_int> {
    Some(RECEIVED.load(Ordering::Relaxed) as c_int).filter(|&signal| signal != 0)
}

/// Ends the process as `signal` would have. A shell stops its loop only if the command dies of the signal, so an exit code would not do.
pub fn die_of(signal: c_int) -> ! {
    Temporary::remove_all_for_exit();
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    signal_hook::low_level::exit(128 + signal)
}

fn watch() -> io::Result<()> {
    // The thread starts first, since a signal that is caught with nobody to act on it is lost.
    let mut signals = Signals::new([0; 0])?;
    let handle = signals.handle();
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            // The lock is held while the process dies, so the main thread cannot start adding probes then.
            let response = response();
            if *response != Response::Postponed {
                die_of(signal);
            }
            // The signal may have come just before `postpone` installed its own handlers.
            RECEIVED.store(signal as usize, Ordering::Relaxed);
        }
    })?;
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    STOPPING
        .into_iter()
        .filter(|&signal| !is_ignored(signal, &status))
        .try_for_each(|signal| handle.add_signal(signal))
}

/// `nohup` starts a command with SIGHUP ignored, and a script's `&` does so with SIGINT and SIGQUIT. A
/// handler would undo that. `status` is the text of `/proc/self/status`.
fn is_ignored(signal: c_int, status: &str) -> bool {
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    mask >> (signal - 1) & 1 == 1
}
