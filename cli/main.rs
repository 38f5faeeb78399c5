//! The `probedex` command: flags, finding inputs, and all terminal and tracefs I/O.

mod args;
mod cache;
mod debuginfod;
mod descriptor;
mod failure;
mod formats;
mod indexing;
mod info;
mod inputs;
mod live;
mod manual;
mod output;
mod overwrite;
mod ownership;
mod probe;
mod rebuilt;
mod running;
mod signals;
mod sql;
mod terminal;
mod text;

use std::io::Write;

use args::{Cli, Command};

// Indexing makes millions of small allocations on many threads, and this one uses huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let status = run();
    let _ = std::io::stdout().flush();
    // The exit handlers only tidy memory, and a small query would notice.
    signal_hook::low_level::exit(status.into())
}

fn run() -> u8 {
    manual::complete_if_asked();
    let (cli, matches) = match Cli::from_command_line() {
        Ok(parsed) => parsed,
        Err(error) => return failure::report_usage(&error),
    };
    terminal::set_verbosity(cli.quiet, cli.verbose > 0);
    overwrite::announce(cli.command.output());
    let result = match &cli.command {
        Command::Index(args) => indexing::run(args),
        Command::Probe(args) => probe::run(args, &matches),
        Command::Formats(args) => formats::run(args, &matches),
        Command::Sql(args) => sql::run(args),
        Command::Info(args) => info::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { folder } => manual::pages(folder),
    };
    result.map_or_else(|error| failure::report(&error), |()| 0)
}
