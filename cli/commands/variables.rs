//! `probe -V`.

use anyhow::Result;
use probedex_query::list_variables;

use crate::answers::omissions;
use crate::args::SpecArg;
use crate::args::action::Variables;
use crate::errors::UserText;
use crate::inputs::Inputs;
use crate::output::{self, overwrite, terminal};
use crate::render::variables::{self, PlaceVariables};

pub fn run(action: &Variables) -> Result<()> {
    let inputs = Inputs::new(&action.inputs);
    let mut places = Vec::new();
    for SpecArg { spec, target, .. } in &action.places {
        let target = inputs.target(target)?;
        let found = list_variables(&target, spec, &action.listing, &action.options);
        let (sites, skipped) =
            found.map_err(|error| UserText::argument(spec.text()).point_at(error, spec.place_text()))?;
        overwrite::check_searched_sources(&target, spec, sites.iter().map(|listed| &listed.site))?;
        if let Some(reason) = sites.iter().find_map(|listed| listed.refusal) {
            terminal::warn(format_args!(
                "{} takes no probe: {reason} [{}]",
                spec.place_text(),
                reason.label()
            ));
        }
        omissions::summarise_sites(&skipped);
        places.push(PlaceVariables { spec, target, sites, skipped });
    }
    output::deliver(action.destination.file.as_deref(), |out| {
        if action.destination.json {
            variables::write_json(out, &places)
        } else {
            places.iter().try_for_each(|place| place.write(out, action.show_ranges))
        }
    })?;
    // The process is about to end, and freeing the variables of many sites takes a while.
    std::mem::forget(places);
    Ok(())
}
