//! `probe -L`.

use anyhow::Result;
use probedex_query::list_lines;

use crate::answers::omissions;
use crate::args::action::{Lines, RangeArg};
use crate::inputs::Inputs;
use crate::output::{self, overwrite};
use crate::render::source;

pub fn run(action: &Lines) -> Result<()> {
    let inputs = Inputs::new(&action.inputs);
    let mut listings = Vec::new();
    for RangeArg { text, range, target } in &action.ranges {
        let listing = list_lines(&inputs.target(target)?, range, &action.options);
        let listing = listing.map_err(|error| text.point_at(error, text.text.trim()))?;
        if let Some(path) = &listing.source {
            overwrite::check_input(path)?;
        }
        listings.push(listing);
    }
    for listing in listings.iter().filter(|listing| listing.source.is_none()) {
        omissions::report_missing_source(&listing.file);
    }
    output::deliver(action.destination.file.as_deref(), |out| {
        if action.destination.json {
            source::write_json(out, &listings)
        } else {
            listings.iter().try_for_each(|listing| source::write(out, listing))
        }
    })
}
