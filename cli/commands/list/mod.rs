//! `probe --list`.

mod places;

use anyhow::Result;
use probedex_live::ListedProbe;
use probedex_query::{Origin, ProbeKind};
use serde::Serialize;

use self::places::{Home, Located};
use crate::args::action::List;
use crate::inputs::{self, Inputs};
use crate::output;
use crate::render::events::probe_line;

/// perf shows this much of the end of a path.
const PATH_LENGTH: usize = 30;

/// The JSON form of a probe.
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

pub fn run(action: &List) -> Result<()> {
    let mut probes = inputs::open_tracefs(action.tracefs.as_deref())?.probes()?;
    probes.retain(|probe| probe.passes(&action.filter));
    probes.sort_by_cached_key(|probe| {
        (probe.kind == ProbeKind::Uprobe, probe.group.clone(), probe.event.clone())
    });
    let located = places::locate(&probes, &Inputs::new(&action.inputs), &action.targets)?;
    output::deliver(action.destination.file.as_deref(), |out| {
        if !action.destination.json {
            return located.iter().try_for_each(|probe| Ok(out.write_all(line(probe).as_bytes())?));
        }
        out.write_all(b"{\"probes\":")?;
        output::json_array(out, &located, |out, probe| output::json_part(out, &entry(probe)))?;
        Ok(out.write_all(b"}\n")?)
    })
}

/// The kernel lists a probe on a return instruction like any other, so only the index can tell.
fn is_return(probe: &ListedProbe, origin: &Option<Origin>) -> bool {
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
    probe_line(&probe.group, &probe.event, &place, home, &probe.arguments)
}

/// The end of `path`, in as many whole components as fit, so that it still works in a `FUNC@FILE` spec.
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
