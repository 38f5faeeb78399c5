//! `probedex formats`.

use std::path::Path;

use anyhow::{Result, bail};
use probedex_query::{EventFormat, Filter, RecordLayout, Request, RingBuffer};

use crate::answers;
use crate::args::action::{PredictFormats, Probes, ReadFormats};
use crate::inputs::{self, Inputs};
use crate::output;
use crate::render::tracing_data;

/// Takes the formats from tracefs. Each filter has to match some event.
pub fn read(action: &ReadFormats) -> Result<()> {
    let tracefs = inputs::open_tracefs(action.tracefs.as_deref())?;
    let (ring_buffer, events) = (tracefs.ring_buffer()?, tracefs.events()?);
    let mut filters = Vec::new();
    for text in &action.filters {
        let filter = text.parse(Filter::parse)?;
        if !events.iter().any(|event| event.passes(&filter)) {
            bail!("no event in {} matches {}", tracefs.path("events").display(), text.text);
        }
        filters.push(filter);
    }
    let filter = Filter::any(filters);
    let chosen = events.into_iter().filter(|event| event.passes(&filter));
    let formats = chosen.map(|event| tracefs.format(event)).collect::<Result<Vec<_>, _>>()?;
    write(action.output.as_deref(), &ring_buffer, &formats)
}

/// Works out from the index which formats the kernel would give the events of some specs.
pub fn predict(PredictFormats { probes, output }: PredictFormats) -> Result<()> {
    let Probes { specs, inputs, options, strict } = probes;
    let inputs = Inputs::new(&inputs);
    let answers = answers::resolve(&inputs, &specs, &mut Request::new(options), strict)?;
    let layout = RecordLayout::of(inputs.kernel()?)?;
    write(output.as_deref(), &layout.ring_buffer()?, &layout.formats(answers::definitions(&answers))?)
}

fn write(file: Option<&Path>, ring_buffer: &RingBuffer, formats: &[EventFormat]) -> Result<()> {
    output::deliver(file, |out| Ok(out.write_all(&tracing_data::encode(ring_buffer, formats))?))
}
