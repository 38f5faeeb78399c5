//! The JSON form of sites. Scripts rely on it, so it has its own types, which a change in the library's
//! types cannot alter by accident.

use std::io::Write;

use anyhow::Result;
use probedex_query::{
    Address, Definition, Fetch, FetchType, ImageKind, Place, ProbedSite, Site, Skipped, Target, Unavailable,
    frames_of, shared_with,
};
use serde::Serialize;

use crate::answers::Answer;
use crate::errors::query_advice;
use crate::output::{Text, json_array, json_part};

#[derive(Serialize)]
struct Caller {
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

/// The fields that every site has, whether it is probed or left out. Addresses are hex strings, since JSON's numbers cannot hold a kernel's.
#[derive(Serialize)]
pub struct SiteFacts<'a> {
    address: Text<Address>,
    entry: Option<Text<Address>>,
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
    fetch: Text<&'a Fetch>,
    r#type: Text<FetchType>,
    c_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    valid_if: Option<&'a str>,
    filled: bool,
}

#[derive(Serialize)]
struct Omitted<'a> {
    expression: &'a str,
    reason: &'a str,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nearest: Option<Text<Address>>,
}

#[derive(Serialize)]
struct Probed<'a> {
    definition: Text<&'a Definition>,
    group: &'a str,
    event: &'a str,
    place: Text<&'a Place>,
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

pub fn site_facts<'a>(target: &'a Target<'_>, site: &Site) -> Result<SiteFacts<'a>> {
    let mut frames = frames_of(target, site)?.into_iter();
    let (function, file, line) = frames.next().map_or((site.function().map(Into::into), None, None), |own| {
        (Some(own.function), own.file, own.line)
    });
    Ok(SiteFacts {
        address: Text(site.address()),
        entry: site.entry().map(|entry| Text(entry.address)),
        view: site.entry().map_or(0, |entry| entry.view),
        function,
        inlined: site.is_inlined(),
        module: (target.kind() == ImageKind::Module).then_some(&target.object().name),
        file,
        line,
        callers: frames
            .map(|frame| Caller { function: frame.function, file: frame.file, line: frame.line })
            .collect(),
        shared_with: shared_with(target, site)?,
    })
}

fn probed<'a>(target: &'a Target<'_>, probed: &'a ProbedSite) -> Result<Probed<'a>> {
    let definition = &probed.definition;
    let arguments = definition.arguments.iter().map(|argument| {
        let c_type = argument.source_type.map(|id| target.type_name(Some(id))).transpose()?;
        let (name, expression, fetch) = (&*argument.name, &*argument.expression, Text(&argument.fetch));
        Ok(Argument {
            name,
            expression,
            fetch,
            r#type: Text(argument.fetch_type),
            c_type,
            valid_if: argument.valid_if.as_deref(),
            filled: argument.is_filler,
        })
    });
    let omitted = probed.omitted.iter().map(|omission| {
        let nearest =
            if let Unavailable::NotLiveHere { nearest } = omission.reason { nearest.map(Text) } else { None };
        Omitted {
            expression: &omission.expression,
            reason: omission.reason.label(),
            detail: query_advice::reason_text(&omission.reason),
            nearest,
        }
    });
    Ok(Probed {
        definition: Text(definition),
        group: &definition.group,
        event: &definition.event,
        place: Text(&definition.place),
        facts: site_facts(target, &probed.site)?,
        arguments: arguments.collect::<Result<_>>()?,
        omitted: omitted.collect(),
    })
}

pub fn left_out<'a>(target: &'a Target<'_>, Skipped { site, reason, .. }: &Skipped) -> Result<LeftOut<'a>> {
    let (place, facts) = (target.label(site.address())?, site_facts(target, site)?);
    Ok(LeftOut {
        place,
        facts,
        reason: reason.label(),
        detail: reason.to_string(),
        nearest_line: site.nearest_exact_line(),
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
