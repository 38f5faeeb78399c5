//! Shell completion. The script that `probedex completions` prints calls probedex back for each key press.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use clap::{Arg, Command};
use clap_complete::{ArgValueCompleter, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use probedex_query::{FunctionListing, Target};

use crate::args::{self, TargetArg};
use crate::inputs::Inputs;
use crate::output;

/// The shell sets this when it calls back for candidates.
const COMPLETION_VARIABLE: &str = "PROBEDEX_COMPLETE";
/// The values that start with the name of a function, as the help calls them.
const FUNCTION_VALUES: [&str; 3] = ["SPEC", "PLACE", "RANGE"];

/// Answers the shell and exits, if it is the shell that asks.
pub fn complete_if_asked() {
    CompleteEnv::with_factory(command_with_completers).var(COMPLETION_VARIABLE).complete();
}

pub fn print_script(shell: Shell) -> Result<()> {
    let shells = Shells::builtins();
    let completer = shells
        .completer(&shell.to_string())
        .with_context(|| format!("there is no completion for {shell}"))?;
    output::deliver(None, |out| {
        Ok(completer.write_registration(COMPLETION_VARIABLE, "probedex", "probedex", "probedex", out)?)
    })
}

fn command_with_completers() -> Command {
    let add_completer = |flag: Arg| match flag.get_value_names() {
        Some([name]) if FUNCTION_VALUES.contains(&name.as_str()) => {
            flag.add(ArgValueCompleter::new(|typed: &OsStr| function_names(typed).unwrap_or_default()))
        }
        _ => flag,
    };
    let mut command = args::clap_command();
    // A subcommand has no flags until it is built.
    command.build();
    command.mut_subcommands(|subcommand| subcommand.mut_args(add_completer))
}

/// The functions that start with `typed`, in the target that the command line names so far. A binary that
/// is not yet in the cache gives none, since indexing is too slow for a key press.
fn function_names(typed: &OsStr) -> Option<Vec<CompletionCandidate>> {
    // The shell passes the words so far after a `--`.
    let words = std::env::args_os().skip_while(|word| word != "--").skip(1);
    let (target, options) = args::target_of_unfinished(words);
    let inputs = Inputs::new(&options);
    let (index, module_name) = match target {
        TargetArg::Program(path) => (inputs.existing_index(&path)?, None),
        TargetArg::Module(path) if path.is_file() => (inputs.existing_index(&path)?, None),
        TargetArg::Module(name) => (inputs.existing_kernel_index()?, Some(name)),
        TargetArg::Kernel => (inputs.existing_kernel_index()?, None),
    };
    let target = match module_name {
        Some(name) => Target::module(&index, &name.to_string_lossy()).ok()?,
        None => Target::new(&index).ok()?,
    };

    let (typed, mut names) = (typed.to_str()?, Vec::new());
    let mut listing = FunctionListing::default();
    listing.all = true;
    let collect = |name: &str| {
        if name.starts_with(typed) && needs_no_quotes(name) {
            names.push(CompletionCandidate::new(name));
        }
    };
    probedex_query::list_functions(&target, &listing, collect).ok()?;
    names.sort_by(|a, b| a.get_value().cmp(b.get_value()));
    Some(names)
}

fn needs_no_quotes(name: &str) -> bool {
    name.chars().all(|character| character.is_alphanumeric() || "_.:".contains(character))
}
