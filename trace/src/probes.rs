//! The probes that the sites of a session need, with the fields that only the session reads.

use std::cell::OnceCell;
use std::rc::Rc;

use probedex_indexer::{FrameLink, FrameLinks};
use probedex_live::StackKind;
use probedex_query::{Address, Argument, Definition, ProbeKind, Target};
use probedex_schema::{Arch, Feature};

use crate::code::RunningCode;
use crate::condition::kernel_filter;
use crate::error::{Error, Result};
use crate::record::{CALLER_FIELD, COMM_FIELD, GAUGE_FIELD, SLACK_FIELD, STACK_FIELD};
use crate::site::TracedSite;

/// What a hit of a probe means.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// An event of the site that has the probe's number. `entry` is the probe that saw the call begin.
    Site { entry: Option<usize> },
    /// A call has begun, whose return will be an event.
    Entry,
    /// The same hit as one of the site with this number, recorded without its values. The kernel drops a record
    /// that is larger than a page and counts nothing, so only this shows that it has.
    Witness { site: usize },
}

pub struct SessionProbe {
    pub role: Role,
    pub definition: Definition,
    /// How many of its arguments come from the query. They follow the thread's name.
    pub asked: usize,
    /// The link-time address.
    pub address: Address,
    /// The position of its target in [`Probes::code`].
    pub code: usize,
    /// The part of the site's condition that the kernel can test.
    pub filter: Option<String>,
}

impl SessionProbe {
    pub fn stack_kind(&self) -> StackKind {
        if self.definition.kind == ProbeKind::Uprobe { StackKind::User } else { StackKind::Kernel }
    }
}

/// The probe of each site in their order, then the probes on entries, and then the witnesses.
pub struct Probes<'a> {
    pub list: Vec<SessionProbe>,
    /// For each target. A program has its links if stacks are wanted.
    pub code: Vec<(RunningCode<'a>, Option<FrameLinks>)>,
}

impl<'a> Probes<'a> {
    pub fn new(sites: &[TracedSite<'a>], wants_stacks: bool) -> Result<Self> {
        let (mut probes, symbols) = (Self { list: Vec::new(), code: Vec::new() }, Rc::new(OnceCell::new()));
        let (mut entries, mut witnesses) = (Vec::<SessionProbe>::new(), Vec::new());
        for (number, site) in sites.iter().enumerate() {
            let known = probes.code.iter().position(|(code, _)| std::ptr::eq(code.target, site.target));
            let code = known.unwrap_or(probes.code.len());
            if known.is_none() {
                let links = if wants_stacks { frame_links(site.target)? } else { None };
                probes.code.push((RunningCode::new(site.target, symbols.clone()), links));
            }
            let probe = |role, definition: &Definition, address| {
                let (asked, definition) = (definition.arguments.len(), definition.clone());
                SessionProbe { role, definition, asked, address, code, filter: None }
            };
            let entry = site.entry.as_ref().map(|entry| {
                if entries.is_empty() || !site.shares_entry {
                    entries.push(probe(Role::Entry, &entry.definition, entry.address));
                }
                sites.len() + entries.len() - 1
            });
            let mut own = probe(Role::Site { entry }, &site.definition, site.address);
            if site.reads_text() {
                let mut bare = site.definition.clone();
                bare.arguments.clear();
                // The witness could not test the condition, so the two counts would differ if the site did.
                witnesses.push(probe(Role::Witness { site: number }, &bare, site.address));
            } else if let Some(condition) = site.condition_for_kernel() {
                let big_endian = site.target.index().image().arch.facts().big_endian;
                own.filter = kernel_filter(condition, &mut own.definition.arguments, big_endian);
            }
            probes.list.push(own);
        }
        probes.list.extend(entries.into_iter().chain(witnesses));
        for probe in &mut probes.list {
            let (code, links) = &probes.code[probe.code];
            add_own_fields(probe, code.target, links.as_ref());
        }
        Ok(probes)
    }
}

fn frame_links(target: &Target<'_>) -> Result<Option<FrameLinks>> {
    match target.path().filter(|_| target.kind() == probedex_query::ImageKind::Program) {
        Some(_) if target.index().image().arch != Arch::X86_64 => Err(Error::NoProgramStacks),
        Some(path) => Ok(Some(FrameLinks::read(path)?)),
        None => Ok(None),
    }
}

fn add_own_fields(probe: &mut SessionProbe, target: &Target<'_>, links: Option<&FrameLinks>) {
    let word_size = target.index().image().arch.facts().word_size;
    let can_gauge = probe.definition.kind != ProbeKind::Uprobe
        && target.kernel_index().image().features.has(Feature::Immediates);
    let is_return_probe = probe.definition.is_return_probe();
    let arguments = &mut probe.definition.arguments;
    // The kernel would number a raw fetch by its position, which is about to change.
    arguments
        .iter_mut()
        .for_each(|argument| *argument = argument.retyped(&argument.name, argument.fetch_type));
    if matches!(probe.role, Role::Entry | Role::Site { entry: Some(_) }) {
        arguments.push(Argument::stack(STACK_FIELD, None, word_size));
    }
    if let Some(FrameLink::Stack(word)) = links.and_then(|links| links.at(probe.address))
        && !is_return_probe
    {
        arguments.push(Argument::stack(CALLER_FIELD, Some(word), word_size));
    }
    if arguments.iter().any(|argument| argument.fetch_type.element.is_text()) {
        arguments.push(Argument::thread_name(SLACK_FIELD));
        if can_gauge && arguments.iter().any(Argument::may_be_long) {
            arguments.push(Argument::unreachable_string(GAUGE_FIELD));
        }
    }
    arguments.insert(0, Argument::thread_name(COMM_FIELD));
}
