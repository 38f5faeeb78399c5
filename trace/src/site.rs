//! A site as a session needs it: what to tell the kernel, and how to read and label its records.

use compact_str::CompactString;
use probedex_query::{
    Address, Argument, Definition, EntryProbe, Options, Probe, ProbedSite, RecordedValue, Target, frames_of,
};

use crate::condition::{admits_long_text, long_inputs};
use crate::error::Result;
use crate::stacks::Frame;

/// `options`, with what the specs of a trace have to be resolved with.
pub fn query_options(mut options: Options) -> Options {
    // A loaded module that the index lacks may have a function of the same name.
    options.clash_proof = true;
    options.computes = true;
    options.mark_faults = true;
    options
}

/// The arguments of a spec that are not there to be shown, by their positions in it.
/// [`Spec::add_argument`](probedex_query::Spec::add_argument) adds one.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Roles {
    /// Only the hits for which it is true become events.
    pub condition: Option<usize>,
    /// They become the [`columns`](crate::Event::columns) of each event.
    pub columns: Vec<usize>,
}

/// A value, and which record has it.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub value: RecordedValue,
    pub is_at_entry: bool,
}

/// One place whose hits become events.
#[derive(Clone)]
#[non_exhaustive]
pub struct TracedSite<'a> {
    /// The name that its event has in the definition.
    pub event: CompactString,
    /// Its function and line, and then each function that it is inlined in. There is always one.
    pub frames: Vec<Frame>,
    pub(crate) target: &'a Target<'a>,
    pub(crate) address: Address,
    pub(crate) definition: Definition,
    pub(crate) entry: Option<EntryProbe>,
    /// Whether it is another return instruction of the same function as the site before it, for the same spec.
    pub(crate) shares_entry: bool,
    pub(crate) shown: Vec<Wanted>,
    pub(crate) columns: Vec<Option<Wanted>>,
    pub(crate) condition: Option<Wanted>,
}

impl<'a> TracedSite<'a> {
    /// The sites of `probe`, which was resolved in `target` with [`query_options`]. A site that cannot read
    /// the condition is left out.
    pub fn all_of(target: &'a Target<'a>, probe: &Probe, roles: &Roles) -> Result<Vec<Self>> {
        let mut sites =
            probe.sites.iter().map(|probed| Self::new(target, probed, roles)).collect::<Result<Vec<_>>>()?;
        sites.retain(|site| site.condition.is_some() == roles.condition.is_some());
        for next in 1..sites.len() {
            let [before, own] =
                [next - 1, next].map(|at| sites[at].entry.as_ref().map(|entry| &entry.definition));
            sites[next].shares_entry =
                sites[next].definition.is_on_return_instruction && own.is_some() && own == before;
        }
        Ok(sites)
    }

    pub(crate) fn new(target: &'a Target<'a>, probed: &ProbedSite, roles: &Roles) -> Result<Self> {
        let ProbedSite { site, definition, entry, .. } = probed;
        let at_entry = entry.iter().flat_map(|entry| &entry.values).map(|value| (value, true));
        let all = at_entry.chain(probed.values.iter().map(|value| (value, false)));
        let mut shown: Vec<_> =
            all.map(|(value, is_at_entry)| Wanted { value: value.clone(), is_at_entry }).collect();
        shown.sort_by_key(|wanted| wanted.value.position);
        let mut take = |position| {
            let found = shown.iter().position(|wanted| wanted.value.position == Some(position));
            found.map(|found| shown.remove(found))
        };
        let condition = roles.condition.and_then(&mut take);
        let columns = roles.columns.iter().copied().map(take).collect();

        let module = (target.kind() == probedex_query::ImageKind::Module)
            .then(|| target.object().name.as_str().into());
        let plain = Frame { module, ..Frame::default() };
        let frame = |found: probedex_query::Frame| Frame {
            function: Some(found.function.into()),
            file: found.file.map(Into::into),
            line: found.line,
            is_inlined: true,
            ..plain.clone()
        };
        let mut frames: Vec<Frame> = frames_of(target, site)?.into_iter().map(frame).collect();
        match frames.last_mut() {
            Some(outermost) => outermost.is_inlined = false,
            None => {
                frames.push(Frame { function: site.function().map(|name| name.as_str().into()), ..plain })
            }
        }
        let (event, address) = (definition.event.clone(), site.address());
        Ok(Self {
            event,
            frames,
            target,
            address,
            definition: definition.clone(),
            entry: entry.as_deref().cloned(),
            shares_entry: false,
            shown,
            columns,
            condition,
        })
    }

    /// Whether a hit that is wanted can have a string in memory that is too long for a record.
    pub(crate) fn reads_text(&self) -> bool {
        let (fields, is_own) = (&self.definition.arguments, |wanted: &&Wanted| !wanted.is_at_entry);
        let mut values = self.shown.iter().chain(self.columns.iter().flatten()).filter(is_own);
        values.any(|wanted| long_inputs(&wanted.value, fields).next().is_some())
            || self.condition.iter().filter(is_own).any(|wanted| admits_long_text(&wanted.value, fields))
    }

    /// The condition, if the kernel may drop the hits that fail it.
    ///
    /// A return that it drops leaves its entry open. If the next call's entry is then too large to be recorded,
    /// that call would be given the earlier one's arguments.
    pub(crate) fn condition_for_kernel(&self) -> Option<&RecordedValue> {
        let mut at_entry = self.entry.iter().flat_map(|entry| &entry.definition.arguments);
        let can_lose_entry = at_entry.any(Argument::may_be_long);
        self.condition
            .as_ref()
            .filter(|wanted| !wanted.is_at_entry && !can_lose_entry)
            .map(|wanted| &wanted.value)
    }

    /// What each of an event's [`values`](crate::Event::values) is.
    pub fn values(&self) -> impl Iterator<Item = &RecordedValue> {
        self.shown.iter().map(|wanted| &wanted.value)
    }

    /// What one of an event's [`columns`](crate::Event::columns) is, unless this site cannot read it.
    pub fn column(&self, position: usize) -> Option<&RecordedValue> {
        Some(&self.columns.get(position)?.as_ref()?.value)
    }
}
