//! `probe -D`: definitions, in each form that a kernel takes or gives.

use anyhow::Result;
use probedex_query::{RecordLayout, Request};

use crate::answers::{self, Answer, definitions};
use crate::args::action::{Define, DefinitionFormat, Probes};
use crate::inputs::Inputs;
use crate::output::{self, terminal};
use crate::render::{bpftrace, sites};

/// A boot loader's own parameters take about this many bytes of the command line.
const OTHER_PARAMETERS: usize = 256;

pub fn run(Define { probes, format, action, destination }: Define) -> Result<()> {
    let Probes { specs, inputs, options, strict } = probes;
    let inputs = Inputs::new(&inputs);
    if format == Some(DefinitionFormat::Bpftrace) {
        let answers = answers::resolve_for_bpftrace(&inputs, &specs, options, action.as_deref(), strict)?;
        return output::deliver(destination.file.as_deref(), |out| bpftrace::write_program(out, &answers));
    }
    let answers = answers::resolve(&inputs, &specs, &mut Request::new(options), strict)?;
    let converted = format.map(|format| convert(format, &inputs, &answers)).transpose()?;
    output::deliver(destination.file.as_deref(), |out| match converted {
        Some(text) => Ok(out.write_all(text.as_bytes())?),
        None if destination.json => sites::write_json(out, &answers),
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
        DefinitionFormat::Bpftrace => unreachable!("a bpftrace program is not made from definitions"),
        DefinitionFormat::Cmdline => {
            let room = probedex_query::command_line_room(kernel)?;
            let parameter = probedex_query::command_line(definitions(answers), room)?;
            let left = room - parameter.len();
            if left < OTHER_PARAMETERS {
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
