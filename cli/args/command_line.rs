//! Running clap, and handing each subcommand's flags to what makes its action.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use super::action::{Action, Index, Info, InputOptions, Sql, TargetArg};
use super::flags::{CacheVerb, Cli, Command, IndexFlags, InfoFlags, SqlFlags};
use super::positions::Positions;
use super::{check, decode, formats, probe, targets, trace};
use crate::output::terminal::Verbosity;

/// clap's description of the whole command, for completions and man pages.
pub fn clap_command() -> clap::Command {
    Cli::command()
}

/// A command line that clap has accepted.
pub struct CommandLine {
    flags: Cli,
    positions: Positions,
}

impl CommandLine {
    /// `words` start with the program's name. A request for help is an error too, as always with clap.
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        // Nothing after `--` is taken for a flag, and a command there has to get its words unchanged.
        let mut has_flags = true;
        let shielded = words.into_iter().map(|word| {
            has_flags &= word != "--";
            if has_flags { shield_raw_fetch(word) } else { word }
        });
        let mut matches = clap_command().try_get_matches_from(shielded)?;
        let flags = Cli::from_arg_matches(&matches)?;
        let of_subcommand = matches.remove_subcommand().map(|(_, inner)| inner).unwrap_or_default();
        Ok(Self { flags, positions: Positions(of_subcommand) })
    }

    pub fn verbosity(&self) -> Verbosity {
        if self.flags.quiet {
            Verbosity::Quiet
        } else if self.flags.verbose > 0 {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        }
    }

    /// The file that `-o` names for a result. `index` has a stricter rule of its own for what it replaces.
    pub fn output(&self) -> Option<&Path> {
        match &self.flags.command {
            Command::Probe(flags) => flags.output.as_deref(),
            Command::Trace(flags) => flags.output.as_deref(),
            Command::Decode(flags) => flags.output.as_deref(),
            Command::Check(flags) => flags.output.as_deref(),
            Command::Formats(flags) => flags.output.as_deref(),
            _ => None,
        }
    }

    /// Checks the flags against each other, and parses their values. It reads files of specs, and no other.
    pub fn into_action(self) -> Result<Action> {
        Ok(match self.flags.command {
            Command::Index(flags) => Action::Index(index(flags)),
            Command::Probe(flags) => probe::action(*flags, &self.positions)?,
            Command::Trace(flags) => Action::Trace(trace::action(*flags, &self.positions)?.into()),
            Command::Decode(flags) => decode::action(flags),
            Command::Check(flags) => Action::Check(check::action(*flags)?),
            Command::Formats(flags) => formats::action(*flags, &self.positions)?,
            Command::Sql(SqlFlags { index, query, format, .. }) => {
                Action::Sql(Sql { index, query: query.filter(|query| query != "-"), format })
            }
            Command::Info(InfoFlags { index, verify, json }) => Action::Info(Info { index, verify, json }),
            Command::Cache(flags) => match flags.action {
                CacheVerb::List => Action::ListCache { json: flags.json },
                CacheVerb::Clear => Action::ClearCache,
            },
            Command::Completions { shell } => Action::Completions(shell),
            Command::Man { folder } => Action::ManPages { folder },
        })
    }
}

fn index(flags: IndexFlags) -> Index {
    let mut options = probedex_indexer::Options::default();
    options.modules = flags.modules;
    options.debug_file = flags.debug_file;
    options.symfs = flags.symfs;
    options.installed_as = flags.installed_as;
    options.threads = flags.jobs;
    options.require_all_modules = flags.strict;
    Index { file: flags.file, output: flags.output, options, show_timings: flags.timings }
}

/// Flags can follow the words of a bare spec, so clap would take a raw fetch such as `-8(%bp)` or
/// `-u8(%di)` for a flag. With a space in front, clap takes it for a word.
fn shield_raw_fetch(word: OsString) -> OsString {
    let is_raw_fetch = |text: &&str| {
        let offset = text.strip_prefix("-u").or(text.strip_prefix('-'));
        offset.is_some_and(|offset| offset.starts_with(|c: char| c.is_ascii_digit()) && offset.contains('('))
    };
    word.to_str().filter(is_raw_fetch).map(|text| format!(" {text}").into()).unwrap_or(word)
}

/// The target of a command line that is still being typed, and so may have any mistake.
pub fn target_of_unfinished(words: impl IntoIterator<Item = OsString>) -> (TargetArg, InputOptions) {
    let matches = clap_command().ignore_errors(true).try_get_matches_from(words).unwrap_or_default();
    let last = |field| matches.subcommand()?.1.try_get_many::<PathBuf>(field).ok()??.next_back().cloned();
    let inputs = InputOptions { kernel: last("vmlinux"), ..InputOptions::default() };
    (targets::for_completion(last("exec"), last("module")), inputs)
}
