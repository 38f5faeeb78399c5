//! Shell completions and man pages.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{CompleteEnv, CompletionCandidate, Shell, env::Shells};
use clap_mangen::roff::{Roff, roman};
use probedex_query::{FunctionListing, Target};

use crate::args::{Cli, TargetArgs};
use crate::inputs::Inputs;
use crate::output;

/// The shell sets this when it calls back for candidates.
const COMPLETION_VARIABLE: &str = "PROBEDEX_COMPLETE";

/// Answers the shell and exits, if it is the shell that asks.
pub fn complete_if_asked() {
    CompleteEnv::with_factory(Cli::command).var(COMPLETION_VARIABLE).complete();
}

pub fn completions(shell: Shell) -> Result<()> {
    let shells = Shells::builtins();
    let completer = shells
        .completer(&shell.to_string())
        .with_context(|| format!("there is no completion for {shell}"))?;
    output::deliver(None, |out| {
        Ok(completer.write_registration(COMPLETION_VARIABLE, "probedex", "probedex", "probedex", out)?)
    })
}

pub fn pages(folder: &Path) -> Result<()> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let write = |command: &clap::Command| {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text)?;
        // clap_mangen leaves out what comes before the help.
        if let Some(examples) = command.get_before_help() {
            let mut section = Roff::new();
            section.control("SH", ["EXAMPLES"]).control("nf", []);
            for line in examples.to_string().lines().skip(1) {
                section.text([roman(line.trim())]);
            }
            text.extend(section.control("fi", []).to_roff().bytes());
        }
        std::fs::write(folder.join(page.get_filename()), text)
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| root.get_subcommands().chain([&root]).try_for_each(write))
        .with_context(|| format!("cannot write to {}", folder.display()))
}

/// The functions that start with `typed`, in the target that the command line names so far. A
/// binary that is not yet in the cache gives none, since indexing is too slow for a key press.
pub fn function_names(typed: &OsStr) -> Vec<CompletionCandidate> {
    // The shell passes the words so far after a `--`.
    let words = std::env::args_os().skip_while(|word| word != "--").skip(1);
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(words).unwrap_or_default();
    let value = |flag| matches.subcommand()?.1.try_get_many::<PathBuf>(flag).ok()??.next_back().cloned();
    let find = || {
        let (args, module) = (
            TargetArgs { vmlinux: value("vmlinux").into_iter().collect(), ..TargetArgs::default() },
            value("module"),
        );
        let inputs = Inputs::new(&args, []);
        let file = value("exec")
            .and_then(|path| path.canonicalize().ok())
            .or(module.clone().filter(|path| path.is_file()));
        let module = module.filter(|_| file.is_none());
        let index = inputs.at_hand(&file.or_else(|| inputs.kernel_path().ok())?)?;
        let target = module
            .map_or_else(|| Target::new(&index), |name| Target::module(&index, &name.to_string_lossy()))
            .ok()?;
        let (typed, mut names, mut listing) =
            (typed.to_str()?, Vec::<CompletionCandidate>::new(), FunctionListing::default());
        listing.all = true;
        let is_plain = |name: &str| {
            name.chars().all(|character| character.is_alphanumeric() || "_.:".contains(character))
        };
        target
            .each_function(&listing, |name| {
                names.extend(
                    (name.starts_with(typed) && is_plain(name)).then(|| CompletionCandidate::new(name)),
                )
            })
            .ok()?;
        names.sort_by(|a, b| a.get_value().cmp(b.get_value()));
        Some(names)
    };
    find().unwrap_or_default()
}
