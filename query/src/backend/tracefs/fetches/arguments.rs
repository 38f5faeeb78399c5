//! From the arguments in a spec to the fetches at one site.

mod arrays;
mod casts;
mod check;
mod folded;
mod globals;
mod members;
mod misplaced;
mod near_members;
mod operand;
mod program_data;
mod returns;
pub(crate) mod room;
pub(crate) mod scope;
mod types;
pub(crate) mod value;

use compact_str::{CompactString, ToCompactString, format_compact};
use probedex_schema::{Address, LocationRange, Marker, TypeId, Variable};
use smallvec::SmallVec;

use self::operand::Origin;
use self::room::Room;
use crate::definition::{Argument, ProbeKind};
use crate::error::{Error, Result};
use crate::fetch::{Element, Fetch, FetchType, Format, Source};
use crate::shared_code::Description;
use crate::sites::Candidate;
use crate::spec::{ArgumentSpec, Cast, Expression, Path, Root, Span, Step};
use crate::{Target, Unavailable, names};

/// An argument that a site leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Omission {
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// Why it is left out.
    pub reason: Unavailable,
    /// Its place among the spec's arguments.
    pub(crate) position: usize,
    /// The step of the path that failed.
    pub(crate) span: Option<Span>,
}

/// Why an evaluation ends without a fetch.
pub(crate) enum Stop {
    Unavailable(Unavailable, Option<Span>),
    Failed(Box<Error>),
}

pub(crate) type Outcome<T> = std::result::Result<T, Stop>;

impl From<Unavailable> for Stop {
    fn from(reason: Unavailable) -> Self {
        Self::Unavailable(reason, None)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<probedex_schema::Error> for Stop {
    fn from(error: probedex_schema::Error) -> Self {
        Error::from(error).into()
    }
}

/// Tells an answer, even a negative one, from a failure to read the index.
pub(crate) fn answer<T>(outcome: Outcome<T>) -> Result<std::result::Result<T, Unavailable>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Unavailable(reason, _)) => Ok(Err(reason)),
        Err(Stop::Failed(error)) => Err(*error),
    }
}

/// What kind of probe the arguments are for.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    pub(crate) kind: ProbeKind,
    /// Whether it fires as the function returns. `Here::is_return_probe` tells the two ways to do that apart.
    pub(crate) is_return: bool,
    pub(crate) at_boot: bool,
}

/// One site, ready for questions about its variables.
pub(crate) struct Here<'a> {
    pub(crate) target: &'a Target<'a>,
    pub(crate) site: &'a Candidate,
    mode: Mode,
    description: Description,
    /// Where the probe goes.
    address: Address,
    variables: std::sync::Arc<[Variable]>,
    pub(crate) locations: SmallVec<[LocationRange; 8]>,
}

/// A value that the kernel can get.
pub(crate) struct Fetched {
    fetch: Fetch,
    fetch_type: FetchType,
    source_type: Option<TypeId>,
}

/// The arguments of one site.
pub(crate) struct Arguments {
    pub(crate) list: Vec<Argument>,
    pub(crate) omitted: Vec<Omission>,
    room: Room,
}

/// One field to record.
struct Wanted<'a> {
    name: CompactString,
    /// Whether the user chose the name.
    is_given: bool,
    expression: &'a str,
    /// A raw fetch, which is written as it was typed.
    typed: Option<&'a str>,
    position: usize,
}

impl<'a> Here<'a> {
    /// `wants_variables` can be false for a spec that names none, to spare reading them.
    pub(crate) fn new(
        target: &'a Target<'a>,
        site: &'a Candidate,
        address: Address,
        mode: Mode,
        wants_variables: bool,
    ) -> Result<Self> {
        let description = target.description(site)?;
        let scope = site.scope.as_ref().filter(|_| wants_variables && description != Description::Doubtful);
        let variables =
            scope.map(|scope| target.variables(&scope.declaration)).transpose()?.unwrap_or_default();
        let locations = scope.map(|scope| scope.instance.locations().collect()).unwrap_or_default();
        let mut here = Self { target, site, mode, description, address, variables, locations };
        if let Some(scope) = scope.filter(|_| description == Description::Folded) {
            here.locations = here.locations_from_twin(scope)?;
        }
        Ok(here)
    }

    /// Whether this is an `r:` probe or an fprobe's `%return`, which fires with the instruction pointer in
    /// the caller. A `p:` probe on a return instruction is not: it fires at `self.address`, like any other.
    pub(crate) fn is_return_probe(&self) -> bool {
        self.mode.is_return && self.site.return_instruction.is_none()
    }

    /// A site at which only types are looked up, which are the same for every kind of probe.
    pub(crate) fn for_types(target: &'a Target<'a>, site: &'a Candidate) -> Result<Self> {
        let mode = Mode { kind: ProbeKind::Kprobe, is_return: false, at_boot: false };
        Self::new(target, site, site.point.address, mode, false)
    }

    /// `place_length` is how much of the line the place takes.
    pub(crate) fn arguments(&self, specs: &[ArgumentSpec], place_length: usize) -> Result<Arguments> {
        let room = Room::new(place_length, self.target.arch().word_size);
        let mut arguments = Arguments { list: Vec::new(), omitted: Vec::new(), room };
        if let Some(marker) = &self.site.marker {
            self.add_marker_arguments(marker, specs, &mut arguments)?;
        }
        for (position, spec) in specs.iter().enumerate() {
            let wanted = |default: CompactString| {
                let name = spec.name.as_ref().map_or(default, Into::into);
                Wanted { name, is_given: spec.name.is_some(), expression: &spec.text, typed: None, position }
            };
            let number = arguments.list.len() + 1;
            let numbered = || format_compact!("arg{number}");
            match &spec.expression {
                Expression::Path(path) => self.add(
                    wanted(default_name(path).unwrap_or_else(numbered)),
                    self.evaluate(path),
                    specs,
                    &mut arguments,
                )?,
                Expression::Raw(fetch, given) => {
                    let fetch_type =
                        given.unwrap_or_else(|| fetch.default_type(self.target.arch().word_size));
                    let fetched = self
                        .check_raw(fetch)
                        .and_then(|()| self.without_file_offset(fetch))
                        .map(|fetch| Fetched { fetch, fetch_type, source_type: None });
                    let before = arguments.list.len();
                    let type_length =
                        given.map_or(0, |_| spec.text.len() - spec.text.rfind(':').unwrap_or(0));
                    let typed = Some(&spec.text[..spec.text.len() - type_length]);
                    let typed = typed.filter(|_| !matches!(fetch.source, Source::FileOffset(_)));
                    self.add(Wanted { typed, ..wanted(numbered()) }, fetched, specs, &mut arguments)?;
                    if let Some(added) = arguments.list.get_mut(before) {
                        // A kernel with BTF gives an unnamed `$argN` the parameter's name and type.
                        added.writes_name =
                            spec.name.is_some() || added.name != numbered() || spec.text.starts_with("$arg");
                        added.writes_type = given.is_some();
                    }
                }
                Expression::Parameters | Expression::Variables if !self.has_dwarf() => {
                    self.add(
                        wanted(numbered()),
                        Err(Unavailable::NoDebugInfo.into()),
                        specs,
                        &mut arguments,
                    )?;
                }
                many => {
                    let variables = self.expansion(matches!(many, Expression::Variables))?;
                    arguments.list.reserve_exact(variables.len());
                    for variable in variables {
                        let wanted = Wanted {
                            name: variable.name.as_str().into(),
                            is_given: false,
                            expression: &variable.name,
                            typed: None,
                            position,
                        };
                        let fetched = self.local(variable).and_then(|value| self.fetch(value, None));
                        self.add(wanted, fetched, specs, &mut arguments)?;
                    }
                }
            }
        }
        Ok(arguments)
    }

    fn add_marker_arguments(
        &self,
        marker: &Marker,
        specs: &[ArgumentSpec],
        arguments: &mut Arguments,
    ) -> Result<()> {
        for (number, argument) in (1..).zip(&marker.arguments) {
            let name = format_compact!("arg{number}");
            let format = if argument.signed { Format::Signed } else { Format::Unsigned };
            let fetched = self.fetch_integer(
                &self.place_of(argument.location.clone(), Some(Origin::Bound)),
                u64::from(argument.size) * 8,
                format,
            );
            let fetched = fetched.map(|(fetch, element)| Fetched {
                fetch,
                fetch_type: element.into(),
                source_type: None,
            });
            self.add(
                Wanted {
                    name: name.clone(),
                    is_given: false,
                    expression: &name,
                    typed: None,
                    position: usize::MAX,
                },
                fetched,
                specs,
                arguments,
            )?;
        }
        Ok(())
    }

    fn add(
        &self,
        wanted: Wanted<'_>,
        fetched: Outcome<Fetched>,
        specs: &[ArgumentSpec],
        arguments: &mut Arguments,
    ) -> Result<()> {
        let built = fetched.and_then(|Fetched { fetch, fetch_type, source_type }| {
            let (fetch, text) = self.spelled(fetch, wanted.typed);
            self.check_move(&fetch)?;
            self.check(&fetch, text.len(), fetch_type)?;
            let is_repeat = |other: &Argument| {
                !wanted.is_given
                    && other.name == wanted.name
                    && (&other.fetch, other.fetch_type) == (&text, fetch_type)
            };
            if arguments.list.iter().any(is_repeat) {
                return Ok(None);
            }
            let is_taken = |name: &str| {
                arguments.list.iter().any(|other| other.name == name)
                    || specs.iter().any(|spec| spec.name.as_deref() == Some(name))
            };
            let name =
                if wanted.is_given { wanted.name } else { names::argument_name(&wanted.name, is_taken) };
            arguments.room = arguments.room.after(&name, &text, fetch_type)?;
            let expression = wanted.expression.into();
            Ok(Some(Argument {
                name,
                expression,
                fetch: text,
                fetch_type,
                source_type,
                is_filler: false,
                writes_name: true,
                writes_type: true,
            }))
        });
        match built {
            Ok(argument) => arguments.list.extend(argument),
            Err(Stop::Failed(error)) => return Err(*error),
            Err(Stop::Unavailable(reason, span)) => {
                arguments.omitted.push(Omission {
                    expression: wanted.expression.into(),
                    reason: self.reason_at_shared_code(reason),
                    position: wanted.position,
                    span,
                });
            }
        }
        Ok(())
    }

    /// `fetch` and its text in the definition. Only a return probe has `$retval`, so a probe on a return
    /// instruction names the register that `$retval` stands for.
    fn spelled(&self, mut fetch: Fetch, mut typed: Option<&str>) -> (Fetch, CompactString) {
        if fetch.source == Source::ReturnValue && !self.is_return_probe() {
            (fetch.source, typed) = (Source::Register(self.target.arch().result_register.into()), None);
        }
        let text = typed.map_or_else(|| fetch.to_compact_string(), Into::into);
        (fetch, text)
    }

    /// Whether the kernel takes `fetched` as it is.
    pub(crate) fn accepts(&self, fetched: &Fetched) -> Outcome<()> {
        self.check_move(&fetched.fetch)?;
        self.check(&fetched.fetch, fetched.fetch.to_compact_string().len(), fetched.fetch_type)
    }

    /// A probe that had to move cannot read what the instructions in between change.
    fn check_move(&self, fetch: &Fetch) -> Outcome<()> {
        if self.target.survives_move(self.site, fetch)? { Ok(()) } else { Err(Unavailable::Moved.into()) }
    }

    fn has_dwarf(&self) -> bool {
        self.description != Description::Doubtful
            && self.site.scope.as_ref().is_some_and(|scope| scope.instance.body.is_some())
    }

    /// The default format of an integer that is not signed.
    fn plain_format(&self) -> Format {
        if self.target.has(probedex_schema::Feature::HexTypes) { Format::Hex } else { Format::Unsigned }
    }
}

/// perf's names: a path's last member, or the variable, with its type if the spec gives one.
fn default_name(path: &Path) -> Option<CompactString> {
    let member = path.steps.iter().rev().find_map(|(step, _)| match step {
        Step::Dot(name) | Step::Arrow(name) => Some(name),
        Step::Index(_) => None,
    });
    let variable =
        if let Root::Variable(name) = &path.root { Some(probedex_schema::split_scope(name).1) } else { None };
    let suffix = path.cast.filter(|_| path.steps.is_empty()).map(|cast| match cast {
        Cast::Type(given) => given.to_compact_string(),
        Cast::Format(format) => FetchType::from(Element::Integer(format, 8)).to_compact_string()[..1].into(),
    });
    match (member, variable, suffix) {
        (Some(member), ..) => Some(member.into()),
        (None, Some(variable), Some(suffix)) => Some(format_compact!("{variable}_{suffix}")),
        (None, variable, _) => variable.map(Into::into),
    }
}
