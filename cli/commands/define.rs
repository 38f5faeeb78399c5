//! `-D`: definitions, in each form that a kernel takes or gives.

use anyhow::Result;
use clap::ArgMatches;
use probedex_query::{Options, RecordLayout, Request};

use super::answers::{self, Answer};
use super::{definitions, json, orders};
use crate::args::{DefinitionFormat, ProbeArgs};
use crate::inputs::Inputs;
use crate::{output, terminal};

/// A boot loader's own parameters take about this many bytes of the command line.
const OTHER_PARAMETERS: usize = 256;

pub fn run(args: &ProbeArgs, matches: &ArgMatches, mut options: Options) -> Result<()> {
    options.at_boot = matches!(args.format, Some(DefinitionFormat::Cmdline | DefinitionFormat::Bootconfig));
    let orders = orders::read(matches, "definition", "specs", &[])?;
    let inputs = Inputs::new(&args.target, orders.iter().map(|order| &order.choice));
    let answers = answers::resolve(&inputs, &orders, &mut Request::new(options), args.sites.strict)?;
    let converted = args.format.map(|format| convert(format, &inputs, &answers)).transpose()?;
    output::deliver(args.output.as_deref(), |out| match converted {
        Some(text) => Ok(out.write_all(text.as_bytes())?),
        None if args.json => json::probes(out, &answers),
        None => definitions(&answers).try_for_each(|definition| Ok(writeln!(out, "{definition}")?)),
    })?;
    // The process is about to end, and freeing a site for every function of a kernel takes a while.
    std::mem::forget(answers);
    std::mem::forget(inputs);
    Ok(())
}

fn convert(format: DefinitionFormat, inputs: &Inputs<'_>, answers: &[Answer<'_>]) -> Result<String> {
    let kernel = inputs.kernel()?;
    Ok(match format {
        DefinitionFormat::Tracefs => {
            let formats = RecordLayout::of(kernel)?.formats(definitions(answers))?;
            formats.into_iter().map(|format| format.text).collect()
        }
        DefinitionFormat::Cmdline => {
            let room = probedex_query::command_line_room(kernel)?;
            let parameter = probedex_query::command_line(definitions(answers), room)?;
            if let left @ ..OTHER_PARAMETERS = room - parameter.len() {
                terminal::warn(format_args!(
                    "this leaves {left} bytes for the other parameters, and the kernel silently cuts a longer command line"
                ));
            }
            parameter + "\n"
        }
        DefinitionFormat::Bootconfig => {
            let text = probedex_query::bootconfig(definitions(answers), kernel)?;
            if kernel.symbols_named("trace_boot_init")?.is_empty() {
                terminal::warn("this kernel was built without CONFIG_BOOTTIME_TRACING; try --format cmdline");
            }
            if definitions(answers).any(|definition| definition.is_return) {
                terminal::warn(
                    "a bootconfig cannot say how many calls a return probe follows at once, so a busy machine loses returns; --format cmdline can",
                );
            }
            text
        }
    })
}
