//! The JSON form of sites. Scripts rely on it, so it has its own types, which a change in the library's
//! types cannot alter by accident.

use std::io::Write;

use anyhow::Result;
use probedex_query::{Address, ImageKind, Site, Skipped, Spot, Target, Unavailable};
use serde::Serialize;

use crate::answers::Answer;
use crate::output::{json_array, json_part};

#[derive(Serialize)]
struct Caller {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

/// The fields that every site has, whether it is probed or left out. Addresses are hex strings, since JSON's numbers cannot hold a kernel's.
#[derive(Serialize)]
pub struct SiteFacts<'a> {
    address: String,
    entry: Option<String>,
    view: u32,
    function: Option<String>,
    inlined: bool,
    module: Option<&'a str>,
    file: Option<String>,
    line: Option<u32>,
    callers: Vec<Caller>,
    shared_with: Vec<String>,
}

#[derive(Serialize)]
struct Argument<'a> {
    name: &'a str,
    expression: &'a str,
    fetch: &'a str,
    r#type: String,
    c_type: Option<String>,
    filled: bool,
}

#[derive(Serialize)]
struct Omitted<'a> {
    expression: &'a str,
    reason: &'a str,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nearest: Option<String>,
}

#[derive(Serialize)]
struct Probed<'a> {
    definition: String,
    group: &'a str,
    event: &'a str,
    place: &'a str,
    #[serde(flatten)]
    facts: SiteFacts<'a>,
    arguments: Vec<Argument<'a>>,
    omitted: Vec<Omitted<'a>>,
}

#[derive(Serialize)]
pub struct LeftOut<'a> {
    place: String,
    #[serde(flatten)]
    facts: SiteFacts<'a>,
    reason: &'a str,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nearest_line: Option<u32>,
}

pub fn site_facts<'a>(target: &'a Target<'_>, spot: &Spot) -> Result<SiteFacts<'a>> {
    let mut frames = spot.frames(target)?.into_iter();
    let (function, file, line) = frames.next().map_or((spot.function().map(Into::into), None, None), |own| {
        (Some(own.function), own.file, own.line)
    });
    Ok(SiteFacts {
        address: spot.address().to_string(),
        entry: spot.entry().map(|entry| entry.address.to_string()),
        view: spot.entry().map_or(0, |entry| entry.view),
        function,
        inlined: spot.is_inlined(),
        module: (target.kind() == ImageKind::Module).then_some(&target.object().name),
        file,
        line,
        callers: frames
            .map(|frame| Caller { function: frame.function, file: frame.file, line: frame.line })
            .collect(),
        shared_with: spot.shared_with(target)?,
    })
}

fn probed<'a>(target: &'a Target<'_>, site: &'a Site) -> Result<Probed<'a>> {
    let definition = &site.definition;
    let arguments = definition.arguments.iter().map(|argument| {
        let c_type = argument.source_type.map(|id| target.type_name(Some(id))).transpose()?;
        let (name, expression, fetch) = (&*argument.name, &*argument.expression, &*argument.fetch);
        Ok(Argument {
            name,
            expression,
            fetch,
            r#type: argument.fetch_type.to_string(),
            c_type,
            filled: argument.is_filler,
        })
    });
    let omitted = site.omitted.iter().map(|omission| {
        let nearest = if let Unavailable::NotLiveHere { nearest } = omission.reason {
            nearest.as_ref().map(Address::to_string)
        } else {
            None
        };
        Omitted {
            expression: &omission.expression,
            reason: omission.reason.label(),
            detail: omission.reason.to_string(),
            nearest,
        }
    });
    Ok(Probed {
        definition: definition.to_string(),
        group: &definition.group,
        event: &definition.event,
        place: &definition.place,
        facts: site_facts(target, &site.spot)?,
        arguments: arguments.collect::<Result<_>>()?,
        omitted: omitted.collect(),
    })
}

pub fn left_out<'a>(target: &'a Target<'_>, site: &Skipped) -> Result<LeftOut<'a>> {
    let (place, facts) = (target.label(site.spot.address())?, site_facts(target, &site.spot)?);
    Ok(LeftOut {
        place,
        facts,
        reason: site.reason.label(),
        detail: site.reason.to_string(),
        nearest_line: site.spot.nearest_exact_line(),
    })
}

/// `{"probes": [{"spec", "sites", "skipped"}…]}`, written as it is made.
pub fn write_json(out: &mut dyn Write, answers: &[Answer<'_>]) -> Result<()> {
    out.write_all(b"{\"probes\":")?;
    json_array(out, answers, |out, Answer { spec, target, probe }| {
        out.write_all(b"{\"spec\":")?;
        json_part(out, &spec.text())?;
        out.write_all(b",\"sites\":")?;
        json_array(out, &probe.sites, |out, site| json_part(out, &probed(target, site)?))?;
        out.write_all(b",\"skipped\":")?;
        json_array(out, &probe.skipped, |out, site| json_part(out, &left_out(target, site)?))?;
        Ok(out.write_all(b"}")?)
    })?;
    Ok(out.write_all(b"}\n")?)
}
