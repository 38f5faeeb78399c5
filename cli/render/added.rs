//! What `--add` says that it has done, in perf's form.

use probedex_query::{Argument, Definition, ImageKind, Site, Spec};

use super::events::probe_line;
use crate::answers::Answer;
use crate::args::{InputOptions, SpecArg, TargetArg};
use crate::output::terminal::printable;

pub fn report(answers: &[Answer<'_>], definitions: &[&Definition]) -> String {
    let mut text = format!("Added new event{}:\n", if definitions.len() > 1 { "s" } else { "" });
    for Answer { spec, target, probe } in answers {
        let object = match target.kind() {
            ImageKind::Kernel => None,
            ImageKind::Module => Some(target.object().name.clone()),
            ImageKind::Program => target.path().map(|path| path.display().to_string()),
        };
        for probed in &probe.sites {
            let Definition { group, event, arguments, .. } = &probed.definition;
            let arguments: Vec<String> = arguments.iter().map(|argument| as_typed(spec, argument)).collect();
            text += &probe_line(group, event, &place(spec, &probed.site), object.as_deref(), &arguments);
        }
    }
    if let Some(Definition { group, event, .. }) = definitions.last() {
        text += "\nYou can now use it in all perf tools, such as:\n\n";
        text += &format!("\tperf record -e {group}:{event} -aR sleep 1\n\n");
    }
    text
}

/// The command that shows the hits of the last of `specs`.
pub fn trace_hint(inputs: &InputOptions, specs: &[SpecArg]) -> String {
    let Some(SpecArg { spec, target, .. }) = specs.last() else { return String::new() };
    let (module, program) = match target {
        TargetArg::Kernel => (None, None),
        TargetArg::Module(path) => (Some(path), None),
        TargetArg::Program(path) => (None, Some(path)),
    };
    let files = [("-k", inputs.kernel.as_ref()), ("-m", module), ("-x", program)];
    let mut words = vec!["probedex".into(), "trace".into()];
    for (flag, path) in files.into_iter().chain([("--installed-as", inputs.installed_as.as_ref())]) {
        words.extend(path.into_iter().flat_map(|path| [flag.into(), path.to_string_lossy()]));
    }
    words.push(spec.text().into());
    let command = shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default();
    format!("Or see its hits in one command, which needs no --add:\n\n\t{}\n\n", printable(&command))
}

/// The place as it was typed, with the function that a glob matched.
fn place(spec: &Spec, site: &Site) -> String {
    match site.function().zip(spec.place_text_after_glob()) {
        Some((function, rest)) => format!("{function}{rest}"),
        None => spec.place_text().into(),
    }
}

/// An argument is shown with its name only if the user gave it one.
fn as_typed(spec: &Spec, Argument { name, expression, .. }: &Argument) -> String {
    let named = format!("{name}={expression}");
    if spec.text().contains(&format!(" {named}")) { named } else { expression.to_string() }
}
