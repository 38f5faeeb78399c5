//! The fields of one event: those that hold values, their fault marks, and the inputs of computed values.

use compact_str::{CompactString, ToCompactString, format_compact};
use probedex_schema::{Address, AddressOwner, Base, Chain, ChainMemory, Expr, ImageKind, ObjectId};
use smallvec::SmallVec;

use super::check::check_fetch;
use super::marks::fault_marks;
use super::operands::fetch_memory;
use super::probe_context::ProbeContext;
use super::readings::{finish_fetch, lower_reading};
use super::room::Room;
use super::sources::Sources;
use crate::backend::tracefs::anchors::is_fixed_per_cpu;
use crate::backend::tracefs::definition::Argument;
use crate::backend::tracefs::goroutines::goroutine_fetches;
use crate::backend::tracefs::limits;
use crate::backend::tracefs::mode::Mode;
use crate::backend::tracefs::names::{argument_name, fitted};
use crate::backend::tracefs::recipe::{Input, Recipe};
use crate::plan::Reading;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Element, Fetch, FetchType, Format, Source, Spec};
use crate::values::{Outcome, Stop, Storage, answer, live_address};

/// The fields of one site so far. Whatever fails to be added leaves none behind.
pub(crate) struct Fields<'s> {
    pub(crate) list: Vec<Argument>,
    /// What another probe has to record at the function's entry, since this one fires at its return.
    pub(crate) at_entry: Vec<Argument>,
    room: Room,
    pub(super) spec: &'s Spec,
}

impl<'s> Fields<'s> {
    pub(crate) fn new(spec: &'s Spec, room: Room, capacity: usize) -> Self {
        Self { list: Vec::with_capacity(capacity), at_entry: Vec::new(), room, spec }
    }

    /// Whether a field has `name`, or the spec gives it to one.
    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.list.iter().any(|other| other.name == name)
            || self.spec.arguments.iter().any(|other| other.name.as_deref() == Some(name))
    }

    /// Adds `argument`, with its fault marks if the probe is to have them.
    pub(crate) fn add_marked(&mut self, probe: &ProbeContext<'_>, argument: Argument) -> Outcome<Recipe> {
        self.whole_or_not(|fields| {
            let field = fields.push(argument)?;
            Ok(Recipe::of(fields.marked(probe, field)?))
        })
    }

    /// Adds the fields that `expr` needs and the event lacks, and says how to compute it from them.
    pub(crate) fn record(&mut self, probe: &ProbeContext<'_>, expr: &Expr) -> Outcome<Recipe> {
        self.whole_or_not(|fields| {
            let mut inputs = SmallVec::new();
            Ok(Recipe { expr: fields.with_inputs(probe, expr, &mut inputs)?, inputs })
        })
    }

    /// Like [`Self::record`] for one read of memory that never changes. A return can take that from its entry.
    pub(super) fn record_unchanging(&mut self, probe: &ProbeContext<'_>, read: &Expr) -> Outcome<Recipe> {
        match self.record(probe, read) {
            Err(Stop::Unavailable(Unavailable::AtReturn, _)) => {
                self.fetched_at_entry(probe, read).map(Recipe::of)
            }
            other => other,
        }
    }

    /// Adds the fields for the goroutine of the site, if it has any. They come first, so there is room for them.
    pub(super) fn add_goroutine(&mut self, probe: &ProbeContext<'_>) -> crate::error::Result<()> {
        for (name, fetch) in goroutine_fetches(probe.target, probe.site.address())? {
            let _ = answer(self.push(unasked(
                name.into(),
                fetch,
                Element::Integer(Format::Unsigned, 64).into(),
            )))?;
        }
        Ok(())
    }

    pub(super) fn whole_or_not<T>(&mut self, add: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let (fields, at_entry, room) = (self.list.len(), self.at_entry.len(), self.room);
        add(self).inspect_err(|_| {
            self.list.truncate(fields);
            self.at_entry.truncate(at_entry);
            self.room = room;
        })
    }

    fn push(&mut self, argument: Argument) -> Outcome<usize> {
        self.room = self.room.after(&argument.name, &argument.fetch, argument.fetch_type)?;
        self.list.push(argument);
        Ok(self.list.len() - 1)
    }

    fn marked(&mut self, probe: &ProbeContext<'_>, field: usize) -> Outcome<Input> {
        let mut marks = SmallVec::new();
        if !probe.mode.marks_faults {
            return Ok(Input::Field { field, marks });
        }
        let Argument { name, expression, fetch, fetch_type, .. } = self.list[field].clone();
        let string = FetchType::from(Element::String);
        for fetch in fault_marks(&fetch, fetch_type, probe.target.arch()) {
            let mark = match field_with(&self.list, &fetch, string) {
                Some(known) => known,
                None => {
                    check_fetch(probe, &fetch, string)?;
                    let name = self.free_name(&fitted(&name, "_fault", limits::ARGUMENT_NAME));
                    let mark = unasked(name, fetch, string);
                    self.push(Argument { expression: expression.clone(), ..mark })?
                }
            };
            marks.push(mark);
        }
        Ok(Input::Field { field, marks })
    }

    fn free_name(&self, wanted: &str) -> CompactString {
        argument_name(wanted, |name| self.is_taken(name))
    }

    /// `expr`, with a position in `inputs` for each part that only the running machine knows.
    fn with_inputs(
        &mut self,
        probe: &ProbeContext<'_>,
        expr: &Expr,
        inputs: &mut SmallVec<[Input; 1]>,
    ) -> Outcome<Expr> {
        let input = match *expr {
            Expr::Register(_)
            | Expr::EntryRegister(_)
            | Expr::ReturnValue
            | Expr::ReturnRegister(_)
            | Expr::CurrentTask
            | Expr::ThisCpu(_)
            | Expr::Load { .. } => self.fetched(probe, expr)?,
            Expr::Address(address, owner) if probe.target.kind() == ImageKind::Program => {
                let live = match owner {
                    AddressOwner::Bound => Chain::address(address),
                    _ => live_address(probe.target, address, None)?,
                };
                if live.as_address().is_none() {
                    let memory = ChainMemory { owner: AddressOwner::Bound, user_from: None };
                    return self.with_inputs(probe, &live.to_expr(memory), inputs);
                }
                Input::Image { address, probe: probe.site.address() }
            }
            Expr::Address(address, owner) => kernel_address(probe, address, owner)?,
            Expr::PerCpuAddress(address, owner) if is_fixed_per_cpu(probe.target, address, owner) => {
                return Ok(Expr::Constant(address.0));
            }
            Expr::PerCpuAddress(address, owner) if is_in_probed_vmlinux(probe, owner) => {
                kernel_address(probe, address, owner)?
            }
            Expr::IsText { ref address, user, ref text } => {
                let (fetch, fetch_type) = fetch_text(probe, address, user)?;
                let string = recorded(inputs, self.field_for(probe, fetch, fetch_type)?);
                return Ok(Expr::IsText { address: string.into(), user, text: text.clone() });
            }
            Expr::TaskName => return Err(Unavailable::Refused(KernelRule::TextAsOtherType).into()),
            Expr::PerCpuAddress(..) => return Err(Unavailable::PerCpu.into()),
            Expr::AtEntry(_) => return Err(Unavailable::NotLiveHere { nearest: None }.into()),
            _ => return expr.try_map_operands(|operand| self.with_inputs(probe, operand, inputs)),
        };
        Ok(recorded(inputs, input))
    }

    /// The field that has `expr`, which is a register or a read of memory.
    fn fetched(&mut self, probe: &ProbeContext<'_>, expr: &Expr) -> Outcome<Input> {
        let (fetch, fetch_type) = match fetch_of(probe, expr) {
            Err(Stop::Unavailable(Unavailable::AtReturn, _)) if is_argument(probe, expr) => {
                return self.fetched_at_entry(probe, expr);
            }
            other => other?,
        };
        self.field_for(probe, fetch, fetch_type)
    }

    pub(super) fn field_for(
        &mut self,
        probe: &ProbeContext<'_>,
        fetch: Fetch,
        fetch_type: FetchType,
    ) -> Outcome<Input> {
        let field = match field_with(&self.list, &fetch, fetch_type) {
            Some(known) => known,
            None => {
                let name = self.free_name(&format_compact!("_in{}", self.list.len() + 1));
                self.push(unasked(name, fetch, fetch_type))?
            }
        };
        self.marked(probe, field)
    }

    fn fetched_at_entry(&mut self, probe: &ProbeContext<'_>, expr: &Expr) -> Outcome<Input> {
        let entry = ProbeContext::new(probe.context, Mode { is_return: false, ..probe.mode });
        let (fetch, fetch_type) = fetch_of(&entry, expr)?;
        Ok(Input::EntryField(field_with(&self.at_entry, &fetch, fetch_type).unwrap_or_else(|| {
            let name = format_compact!("_in{}", self.at_entry.len() + 1);
            self.at_entry.push(unasked(name, fetch, fetch_type));
            self.at_entry.len() - 1
        })))
    }
}

/// The node that stands for `input`, which is added to `inputs` unless it is there.
fn recorded(inputs: &mut SmallVec<[Input; 1]>, input: Input) -> Expr {
    let known = inputs.iter().position(|other| *other == input);
    Expr::Recorded(known.unwrap_or_else(|| {
        inputs.push(input);
        inputs.len() - 1
    }))
}

/// The fetch of the string at `address`.
fn fetch_text(probe: &ProbeContext<'_>, address: &Expr, user: bool) -> Outcome<(Fetch, FetchType)> {
    let fetch = match address {
        Expr::TaskName => Fetch::of(Source::Comm),
        _ => fetch_memory(probe, &Storage::at(address.clone(), user))?,
    };
    finish_fetch(probe, fetch, Element::String.into())
}

/// A field that the spec does not ask for.
fn unasked(name: CompactString, fetch: Fetch, fetch_type: FetchType) -> Argument {
    let expression = fetch.to_compact_string();
    Argument::new(name, expression, fetch, fetch_type)
}

fn fetch_of(probe: &ProbeContext<'_>, expr: &Expr) -> Outcome<(Fetch, FetchType)> {
    let (storage, bytes) = match expr {
        Expr::Load { address, size, user } => (Storage::at(Expr::clone(address), *user), *size),
        _ => (Storage::of(expr.clone()), probe.target.arch().word_size),
    };
    lower_reading(probe, Reading::MarkerArgument { storage, bits: u64::from(bytes) * 8, signed: false })
}

/// The field that already has those bits, however it shows them.
fn field_with(fields: &[Argument], fetch: &Fetch, fetch_type: FetchType) -> Option<usize> {
    let has_same_bits = |other: FetchType| match (other.element, fetch_type.element) {
        (Element::Integer(_, theirs), Element::Integer(_, own)) => {
            theirs == own && other.length == fetch_type.length
        }
        _ => other == fetch_type,
    };
    fields.iter().position(|other| other.fetch == *fetch && has_same_bits(other.fetch_type))
}

/// Whether `expr` is a register or a stack slot of the entry. Any other memory has to be read as the function
/// returns, when it may have changed.
fn is_argument(probe: &ProbeContext<'_>, expr: &Expr) -> bool {
    let stack_pointer = Base::Register(probe.target.arch().stack_pointer);
    Chain::from_expr(expr)
        .is_some_and(|(chain, _)| chain.loads.len() <= usize::from(chain.base == stack_pointer))
}

fn is_in_probed_vmlinux(probe: &ProbeContext<'_>, owner: AddressOwner) -> bool {
    probe.target.kind() == ImageKind::Kernel
        && matches!(owner, AddressOwner::Target | AddressOwner::Object(ObjectId(0)))
}

/// The loader places each section of a module on its own, so there the probe's address says nothing of others.
fn kernel_address(probe: &ProbeContext<'_>, address: Address, owner: AddressOwner) -> Outcome<Input> {
    if is_in_probed_vmlinux(probe, owner) {
        return Ok(Input::Image { address, probe: probe.site.address() });
    }
    match probe.data(address, owner)?.source {
        Source::Symbol(name, offset) => Ok(Input::Symbol(name, offset)),
        _ => Err(Unavailable::SymbolAddress.into()),
    }
}
