//! Carrying out an [`Action`], with one file for each.

mod add;
mod cache;
mod check;
mod complete;
mod decode;
mod define;
mod delete;
mod formats;
mod functions;
mod index;
mod info;
mod lines;
mod list;
mod manual;
mod sql;
mod trace;
mod variables;

use anyhow::Result;

pub use self::complete::complete_if_asked;
use crate::args::Action;

pub fn run(action: Action) -> Result<()> {
    match action {
        Action::Index(action) => index::run(&action),
        Action::Define(action) => define::run(action),
        Action::Add(action) => add::run(action),
        Action::Delete(action) => delete::run(&action),
        Action::List(action) => list::run(&action),
        Action::Variables(action) => variables::run(&action),
        Action::Lines(action) => lines::run(&action),
        Action::Functions(action) => functions::run(&action),
        Action::Trace(action) => trace::run(*action),
        Action::ReadFormats(action) => formats::read(&action),
        Action::PredictFormats(action) => formats::predict(action),
        Action::Decode(action) => decode::run(&action),
        Action::Check(action) => check::run(&action),
        Action::Sql(action) => sql::run(action),
        Action::Info(action) => info::run(&action),
        Action::ListCache { json } => cache::list(json),
        Action::ClearCache => cache::clear(),
        Action::Completions(shell) => complete::print_script(shell),
        Action::ManPages { folder } => manual::write_pages(&folder),
    }
}
