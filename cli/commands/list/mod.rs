//! `--list`.

use anyhow::Result;
use probedex_query::{Origin, ProbeKind};
use serde::Serialize;

use super::event::{Listed, any_of, report_line};
use super::places::{self, Home, Located};
use super::tracefs::Tracefs;
use crate::args::ProbeArgs;
use crate::inputs::{Choice, Inputs};
use crate::output;

/// perf shows this much of the end of a path.
const PATH_LENGTH: usize = 30;

#[derive(Serialize)]
struct Entry<'a> {
    definition: &'a str,
    group: &'a str,
    event: &'a str,
    kind: &'a str,
    r#return: bool,
    place: &'a str,
    module: Option<&'a str>,
    path: Option<&'a str>,
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    arguments: &'a [String],
}

pub fn run(args: &ProbeArgs) -> Result<()> {
    let filter = any_of(&args.list)?;
    let mut probes = Tracefs::find(args.tracefs.as_deref())?.probes()?;
    probes.retain(|probe| probe.passes(&filter));
    probes.sort_by_cached_key(|probe| {
        (probe.kind == ProbeKind::Uprobe, probe.group.clone(), probe.event.clone())
    });
    let modules = args.target.module.iter().cloned().map(Choice::Module);
    let named: Vec<_> = modules.chain(args.target.exec.iter().cloned().map(Choice::Program)).collect();
    let located = places::locate(&probes, &Inputs::new(&args.target, &named), &named)?;
    output::deliver(args.output.as_deref(), |out| {
        if !args.json {
            return located.iter().try_for_each(|probe| Ok(out.write_all(line(probe).as_bytes())?));
        }
        out.write_all(b"{\"probes\":")?;
        output::json_array(out, &located, |out, probe| output::json_part(out, &entry(probe)))?;
        Ok(out.write_all(b"}\n")?)
    })
}

/// The kernel lists a probe on a return instruction like any other, so only the index can tell.
fn is_return(probe: &Listed, origin: &Option<Origin>) -> bool {
    probe.is_return || origin.as_ref().is_some_and(|origin| origin.is_return)
}

fn line(Located { probe, home, label, origin }: &Located<'_>) -> String {
    let mut place = match origin {
        Some(Origin { function, relative_line: Some(line), .. }) => format!("{function}:{line}"),
        Some(Origin { function, offset: 0, .. }) => function.clone(),
        Some(Origin { function, offset, .. }) => format!("{function}{offset:+}"),
        None => label.clone(),
    };
    place += if is_return(probe, origin) { "%return" } else { "" };
    if let Some(file) = origin.as_ref().and_then(|origin| origin.file.as_deref()) {
        place += &format!("@{}", path_end(file));
    }
    let home = if let Home::Module(name) | Home::Program(name) = home { Some(*name) } else { None };
    report_line(&probe.group, &probe.event, &place, home, &probe.arguments)
}

/// As many whole components as fit, so that the end still works in `FUNC@FILE`.
fn path_end(mut path: &str) -> &str {
    while let Some((_, rest)) = path.split_once('/').filter(|_| path.len() > PATH_LENGTH) {
        path = rest;
    }
    path
}

fn entry<'a>(Located { probe, home, origin, .. }: &'a Located<'_>) -> Entry<'a> {
    Entry {
        definition: &probe.line,
        group: &probe.group,
        event: &probe.event,
        kind: match probe.kind {
            ProbeKind::Kprobe => "kprobe",
            ProbeKind::Uprobe => "uprobe",
            ProbeKind::Fprobe => "fprobe",
        },
        r#return: is_return(probe, origin),
        place: &probe.place,
        module: if let Home::Module(name) = home { Some(name) } else { None },
        path: if let Home::Program(path) = home { Some(path) } else { None },
        function: origin.as_ref().map(|origin| &*origin.function),
        file: origin.as_ref().and_then(|origin| origin.file.as_deref()),
        line: origin.as_ref().and_then(|origin| origin.line),
        arguments: &probe.arguments,
    }
}
