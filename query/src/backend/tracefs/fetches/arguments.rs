//! The arguments of one definition: each value of the plan as a named fetch, or as an omission.

use compact_str::{CompactString, format_compact};
use probedex_schema::TypeId;

use super::check::check_subscripts;
use super::computed::{as_number, may_be_computed};
use super::fields::Fields;
use super::plain::{as_filter, named_parts, part_name, word_for};
use super::probe_context::ProbeContext;
use super::readings::lower_reading;
use super::room::Room;
use super::shown::{Recording, as_ip_address, record_whole, shape_of};
use super::typed::with_nearest_live;
use crate::backend::tracefs::definition::Argument;
use crate::backend::tracefs::names::argument_name;
use crate::backend::tracefs::recorded::{RecordedValue, Rest};
use crate::error::Result;
use crate::plan::{NamedValue, Reading, ValueName};
use crate::reason::Unavailable;
use crate::spec::{ArgumentSpec, Fetch, FetchType, Source, Span, Spec};
use crate::values::{Outcome, Stop, Storage, TypedValue, Value, Walk};

/// How many tuples within each other are recorded as their fields.
const NESTED_TUPLES: u8 = 3;

/// An argument that a site leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// Why it is left out.
    pub reason: Unavailable,
    /// Its place among the spec's arguments.
    pub(crate) position: Option<usize>,
    /// The step of the path that failed.
    pub(crate) span: Option<Span>,
}

/// The arguments of one site.
pub(crate) struct Arguments<'s> {
    pub(crate) fields: Fields<'s>,
    /// Listed only for a reader that computes.
    pub(crate) values: Vec<RecordedValue>,
    pub(crate) omitted: Vec<Omission>,
    /// How many values have been added.
    count: usize,
}

/// What the spec says of a value, apart from what to read.
struct Wanted<'w> {
    name: ValueName,
    expression: &'w str,
    position: Option<usize>,
    argument: Option<&'w ArgumentSpec>,
}

impl Wanted<'_> {
    /// Whether it is looked up by its position, and so has to be there even if it repeats another.
    fn is_added(&self) -> bool {
        self.argument.is_some_and(|argument| argument.is_added)
    }
}

impl<'s> Arguments<'s> {
    /// Lowers the `values` of one site. `place_length` is how much of the line the place takes.
    pub(crate) fn lower<'v>(
        probe: &ProbeContext<'_>,
        spec: &'s Spec,
        values: impl ExactSizeIterator<Item = NamedValue<'v>>,
        place_length: usize,
    ) -> Result<Self> {
        let room = Room::new(place_length, probe.target.arch().word_size);
        let room = if probe.mode.computes { room.less_the_readers() } else { room };
        let fields = Fields::new(spec, room, values.len());
        let mut arguments = Self { fields, values: Vec::new(), omitted: Vec::new(), count: 0 };
        if probe.mode.computes && probe.site.is_in_go() {
            arguments.fields.add_goroutine(probe)?;
        }
        for value in values {
            arguments.add_parts(probe, value, NESTED_TUPLES)?;
        }
        Ok(arguments)
    }

    /// Adds the parts that stand for `value`, or else `value` itself. It is split at most `levels` times.
    fn add_parts(&mut self, probe: &ProbeContext<'_>, value: NamedValue<'_>, levels: u8) -> Result<()> {
        let parts = named_parts(probe, &value, || self.plain_name(&value.name))?;
        if parts.is_empty() || levels == 0 {
            return self.add_or_omit(probe, value);
        }
        parts.into_iter().try_for_each(|part| self.add_parts(probe, part, levels - 1))
    }

    fn add_or_omit(&mut self, probe: &ProbeContext<'_>, value: NamedValue<'_>) -> Result<()> {
        let NamedValue { name, expression, position, reading, failed_step, subscripts } = value;
        let added = check_subscripts(&subscripts).and_then(|()| {
            let reading = reading.map_err(|reason| Stop::Unavailable(reason, failed_step))?;
            let argument = position.map(|position| &self.fields.spec.arguments[position]);
            let wanted = Wanted { name, expression: &expression, position, argument };
            match reading {
                Reading::Typed(typed)
                    if !probe.mode.computes && typed.value.storage.as_ref().is_ok_and(Storage::has_guard) =>
                {
                    self.add_with_guards(probe, wanted, typed)
                }
                reading => self.add(probe, wanted, reading),
            }
        });
        match added {
            Ok(()) => {}
            Err(Stop::Failed(error)) => return Err(*error),
            Err(Stop::Unavailable(reason, span)) => {
                let reason = probe.context.reason_at_shared_code(reason);
                self.omitted.push(Omission { expression, reason, position, span });
            }
        }
        Ok(())
    }

    /// Adds a value that does not always exist, and after it the tags and the lengths that say whether it does.
    /// It is never recorded without them.
    fn add_with_guards(
        &mut self,
        probe: &ProbeContext<'_>,
        wanted: Wanted<'_>,
        mut typed: TypedValue,
    ) -> Outcome<()> {
        let (name, unit) = (self.free_name(&wanted.name), typed.value.unit);
        let mut next = typed.value.storage.as_mut().ok().and_then(Storage::take_guard);
        let source_type = typed.source_type;
        self.fields.whole_or_not(|fields| {
            let add = |fields: &mut Fields<'_>, name, expression, source_type, typed| {
                let (fetch, fetch_type) = lower_reading(probe, Reading::Typed(typed))?;
                let argument = Argument::new(name, expression, fetch, fetch_type);
                fields.add_marked(probe, Argument { source_type, ..argument })
            };
            let (own, mut conditions) = (fields.list.len(), Vec::new());
            add(fields, name.clone(), wanted.expression.into(), source_type, typed)?;
            while let Some(mut guard) = next {
                next = guard.number.take_guard();
                let word = word_for(guard.decider);
                let field = argument_name(&part_name(&name, word), |name| fields.is_taken(name));
                conditions.extend(as_filter(&guard, &field));
                let number = Value::new(Ok(guard.number), Some(guard.type_id), unit);
                let number = Walk::new(probe.context, false).finish(number, None)?;
                let expression = format_compact!("the {word} for {}", wanted.expression);
                add(fields, field, expression, Some(guard.type_id), number)?;
            }
            fields.list[own].valid_if = Some(conditions.join(" && ").into());
            Ok(())
        })?;
        self.count += 1;
        Ok(())
    }

    fn add(&mut self, probe: &ProbeContext<'_>, wanted: Wanted<'_>, mut reading: Reading<'_>) -> Outcome<()> {
        let ip_version = wanted.argument.and_then(|argument| argument.ip_version);
        if let Some(version) = ip_version {
            reading = as_ip_address(probe, reading, version)?;
        }
        let (source_type, raw_type) = match &reading {
            Reading::Typed(typed) => (typed.source_type, None),
            Reading::Raw(_, given) => (None, Some(*given)),
            _ => (None, None),
        };
        if let Reading::Typed(typed) = &reading
            && probe.mode.computes
        {
            let whole = record_whole(probe, &mut self.fields, typed, wanted.expression, ip_version);
            if let Some(recording) = with_nearest_live(probe, typed.value.local, whole)? {
                self.add_recording(&wanted, source_type, recording);
                return Ok(());
            }
        }
        let spare = probe.mode.computes.then(|| reading.clone());
        let (fetch, fetch_type) = match (lower_reading(probe, reading), &spare) {
            (Err(Stop::Unavailable(reason, span)), Some(reading)) if may_be_computed(&reason) => {
                let is_number = self.add_computed(probe, &wanted, reading)?;
                return if is_number { Ok(()) } else { Err(Stop::Unavailable(reason, span)) };
            }
            (lowered, _) => lowered?,
        };
        let is_given = matches!(wanted.name, ValueName::Given(_));
        if !is_given
            && !wanted.is_added()
            && self.has_field(&self.plain_name(&wanted.name), &fetch, fetch_type)
        {
            return Ok(());
        }
        let shape =
            spare.map(|reading| shape_of(probe, wanted.argument, &reading, fetch_type)).transpose()?;
        let name = self.free_name(&wanted.name);
        // The kernel numbers an unnamed raw fetch itself. But with BTF it would give a bare `$argN` the
        // parameter's name and type.
        let is_bare_argument = matches!(fetch.source, Source::Argument(_)) && fetch.reads.is_empty();
        let is_kernels_name = || name == format_compact!("arg{}", self.fields.list.len() + 1);
        let argument = Argument {
            writes_name: raw_type.is_none() || is_given || is_bare_argument || !is_kernels_name(),
            writes_type: raw_type.is_none_or(|given| given.is_some()),
            name: name.clone(),
            expression: wanted.expression.into(),
            fetch,
            fetch_type,
            source_type,
            is_filler: false,
            valid_if: None,
        };
        let recipe = self.fields.add_marked(probe, argument)?;
        match shape {
            Some(shape) => self.list(
                name,
                &wanted,
                source_type,
                Recording { recipe, fetch_type, shape, rest: Rest::Nothing },
            ),
            None => self.count += 1,
        }
        Ok(())
    }

    /// Records the inputs of `reading`, if it is a number.
    fn add_computed(
        &mut self,
        probe: &ProbeContext<'_>,
        wanted: &Wanted<'_>,
        reading: &Reading<'_>,
    ) -> Outcome<bool> {
        let (source_type, local) = match reading {
            Reading::Typed(typed) => (typed.source_type, typed.value.local),
            _ => (None, None),
        };
        let Some((expr, fetch_type)) = as_number(probe, reading.clone())? else { return Ok(false) };
        let shape = shape_of(probe, wanted.argument, reading, fetch_type)?;
        let recipe = with_nearest_live(probe, local, self.fields.record(probe, &expr))?;
        self.add_recording(wanted, source_type, Recording { recipe, fetch_type, shape, rest: Rest::Nothing });
        Ok(true)
    }

    /// Lists a value that has no field of its own name, unless it repeats another.
    fn add_recording(&mut self, wanted: &Wanted<'_>, source_type: Option<TypeId>, recording: Recording) {
        let name = self.plain_name(&wanted.name);
        let is_same = |other: &RecordedValue| {
            other.name == name && other.recipe == recording.recipe && other.rest == recording.rest
        };
        if wanted.is_added() || !self.values.iter().any(is_same) {
            self.list(self.free_name(&wanted.name), wanted, source_type, recording);
        }
    }

    fn list(
        &mut self,
        name: CompactString,
        wanted: &Wanted<'_>,
        source_type: Option<TypeId>,
        recording: Recording,
    ) {
        let Recording { recipe, fetch_type, shape, rest } = recording;
        self.values.push(RecordedValue {
            // An added value is shown apart from the others, so its name need not differ from theirs.
            name: if wanted.is_added() { self.plain_name(&wanted.name) } else { name },
            has_name: wanted.name != ValueName::Numbered,
            expression: wanted.expression.into(),
            position: wanted.position,
            source_type,
            fetch_type,
            recipe,
            rest,
            shape,
        });
        self.count += 1;
    }

    /// `count $params` asks for `count` twice.
    fn has_field(&self, name: &str, fetch: &Fetch, fetch_type: FetchType) -> bool {
        self.fields.list.iter().any(|other| {
            other.name == name
                && other.fetch_type == fetch_type
                && other.fetch.to_string() == fetch.to_string()
        })
    }

    fn plain_name(&self, name: &ValueName) -> CompactString {
        match name {
            ValueName::Given(name) | ValueName::Derived(name) => name.clone(),
            ValueName::Numbered => format_compact!("arg{}", self.count + 1),
        }
    }

    /// The name that the user gave, or else one that is legal and that nothing else has.
    fn free_name(&self, name: &ValueName) -> CompactString {
        let is_taken =
            |name: &str| self.fields.is_taken(name) || self.values.iter().any(|other| other.name == name);
        match name {
            ValueName::Given(name) => name.clone(),
            _ => argument_name(&self.plain_name(name), is_taken),
        }
    }
}
