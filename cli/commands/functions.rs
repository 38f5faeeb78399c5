//! `probe -F`.

use anyhow::Result;
use probedex_query::list_functions;

use crate::args::action::Functions;
use crate::errors::UserText;
use crate::inputs::Inputs;
use crate::output;
use crate::render::names::{JsonNames, NameLines};

pub fn run(action: &Functions) -> Result<()> {
    let (inputs, file) = (Inputs::new(&action.inputs), action.destination.file.as_deref());
    let explain = UserText::point_at_type;
    if action.destination.json {
        let mut names = JsonNames::new();
        for (target, listing) in &action.listings {
            list_functions(&inputs.target(target)?, listing, |name| names.push(name)).map_err(explain)?;
        }
        return output::deliver(file, |out| names.write(out));
    }
    let mut lines = NameLines::new();
    for (target, listing) in &action.listings {
        list_functions(&inputs.target(target)?, listing, |name| lines.push(name)).map_err(explain)?;
    }
    output::deliver(file, |out| Ok(lines.write(out)?))
}
