//! `probedex formats`.

mod blob;
mod saved;

use std::io::IsTerminal;

use anyhow::{Result, bail};
use clap::ArgMatches;
use probedex_query::{EventFormat, RecordLayout, Request, RingBuffer};

use crate::args::FormatsArgs;
use crate::failure::Usage;
use crate::inputs::Inputs;
use crate::live::tracefs::Tracefs;
use crate::output;
use crate::probe::{answers, definitions, orders};

pub fn run(args: &FormatsArgs, matches: &ArgMatches) -> Result<()> {
    if args.output.is_none() && std::io::stdout().is_terminal() {
        bail!(Usage("tracing data is not text; name a file with -o FILE, or redirect it".into()));
    }
    let (ring_buffer, formats) = if args.filters.is_empty() {
        predict(args, matches)?
    } else {
        let tracefs = Tracefs::find(args.tracefs.as_deref())?;
        (saved::ring_buffer(&tracefs)?, saved::formats(&tracefs, &args.filters)?)
    };
    output::deliver(args.output.as_deref(), |out| Ok(out.write_all(&blob::encode(&ring_buffer, &formats))?))
}

fn predict(args: &FormatsArgs, matches: &ArgMatches) -> Result<(RingBuffer, Vec<EventFormat>)> {
    let orders = orders::read(matches, "definition", "specs", &[])?;
    let inputs = Inputs::new(&args.target, orders.iter().map(|order| &order.choice));
    let answers =
        answers::resolve(&inputs, &orders, &mut Request::new(args.sites.options()?), args.sites.strict)?;
    let layout = RecordLayout::of(inputs.kernel()?)?;
    Ok((layout.ring_buffer()?, layout.formats(definitions(&answers))?))
}
