//! Shell completions and man pages.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{CompleteEnv, CompletionCandidate, Shell, env::Shells};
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
    let write =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    write.with_context(|| format!("cannot write to {}", folder.display()))
}

/// The functions that start with `typed`, in the target that the command line names so far. A
/// binary that is not yet in the cache gives none, since indexing is too slow for a key press.
pub fn function_names(typed: &OsStr) -> Vec<CompletionCandidate> {
    let words: Vec<_> = std::env::args_os().collect();
    let value = |flags: [&str; 2]| {
        words
            .windows(2)
            .rfind(|pair| flags.iter().any(|flag| pair[0] == *flag))
            .map(|pair| PathBuf::from(&pair[1]))
    };
    let find = || {
        let (args, module) = (
            TargetArgs { vmlinux: value(["-k", "--vmlinux"]), ..TargetArgs::default() },
            value(["-m", "--module"]),
        );
        let inputs = Inputs::new(&args, []);
        let file = value(["-x", "--exec"])
            .and_then(|path| path.canonicalize().ok())
            .or(module.clone().filter(|path| path.is_file()));
        let module = module.filter(|_| file.is_none());
        let index = inputs.at_hand(&file.or_else(|| inputs.kernel_path().ok())?)?;
        let target = module
            .map_or_else(|| Target::new(&index), |name| Target::module(&index, &name.to_string_lossy()))
            .ok()?;
        let (typed, mut names, mut listing) = (typed.to_str()?, Vec::new(), FunctionListing::default());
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
        Some(names)
    };
    find().unwrap_or_default()
}
