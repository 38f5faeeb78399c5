//! The `probedex` command. `args` turns the command line into an `Action`, and `commands` carries it out.

mod answers;
mod args;
mod cache;
mod commands;
mod debuginfod;
mod errors;
mod indexing;
mod inputs;
mod output;
mod render;
mod system;

use std::io::Write;

use args::CommandLine;
use output::{overwrite, terminal};

// Indexing makes millions of small allocations on many threads, and this allocator uses huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let status = run();
    let _ = std::io::stdout().flush();
    // This skips the exit handlers. They only free memory, and take a noticeable part of a small query's time.
    signal_hook::low_level::exit(status.into())
}

/// Returns the exit code.
fn run() -> u8 {
    commands::complete_if_asked();
    let command_line = match CommandLine::parse(std::env::args_os()) {
        Ok(parsed) => parsed,
        Err(error) => return errors::report_usage(&error),
    };
    terminal::set_verbosity(command_line.verbosity());
    // This comes before the action is made, since making it reads the files of specs.
    overwrite::announce(command_line.output());
    let Err(error) = command_line.into_action().and_then(commands::run) else { return 0 };
    let status = errors::report(&error);
    if errors::damaged_index(&error).is_some_and(cache::discard) {
        terminal::say("that index was in the cache and has been removed, so run this again");
    }
    status
}
