//! What a spec means in a target: its sites, and the values to record at each.

use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};
use probedex_schema::{Declaration, Expr, Location};

use crate::error::{Error, Result};
use crate::languages::rust::types::tuple_field;
use crate::options::Options;
use crate::reason::Unavailable;
use crate::site::Site;
use crate::sites::{Finder, ProbeRules, find_sites};
use crate::spec::{Cast, Element, Expression, Fetch, FetchType, IT, PathSpec, Root, Source, Span, Spec};
use crate::target::Target;
use crate::values::{
    AddressOwner, Evaluator, Outcome, SiteContext, Stop, Storage, Subscript, TypedValue, Walk,
    WantedParameter, expansion, has_prototype, local_value, may_name_constant,
};

/// A spec's meaning, before any back end has had its say.
///
/// A glob can match hundreds of thousands of sites, and a back end may move a site before it reads anything
/// there. So a plan holds the sites, and resolves the values of one when it is asked.
///
/// ```no_run
/// use probedex_query::{Index, Options, Plan, Spec, Target, TracefsRules};
///
/// let index = Index::open("vmlinux.db")?;
/// let (target, options) = (Target::new(&index)?, Options::default());
/// let spec = Spec::parse("vfs_write file->f_flags count")?;
/// let plan = Plan::new(&target, &spec, &options, &TracefsRules::new(&target, &options))?;
/// for site in &plan.sites {
///     for value in plan.values(&plan.context(site)?)? {
///         println!("{:?}: {} is {:?}", site.key(), value.expression, value.reading);
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Plan<'a> {
    /// The sites in a fixed order, with those that have an [obstacle](Site::obstacle).
    pub sites: Vec<Site>,
    pub(crate) target: &'a Target<'a>,
    pub(crate) spec: &'a Spec,
    /// Whether the variables of the sites will be asked for.
    pub(crate) reads_variables: bool,
    overwrites_below_stack: bool,
    /// The names in the spec that could be constants, such as enumerators, but are variables at some site.
    variable_names: Vec<String>,
}

/// One value that a spec asks for at one site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedValue<'a> {
    /// What to call it.
    pub name: ValueName,
    /// What the user asked for, or the variable that `$params` or `$vars` found.
    pub expression: CompactString,
    /// Which of the spec's arguments it comes from. An SDT marker's own arguments come from none.
    pub position: Option<usize>,
    /// What to record, or why there is nothing.
    pub reading: std::result::Result<Reading<'a>, Unavailable>,
    /// Where the spec has the step of the path that failed, if one did.
    pub failed_step: Option<Span>,
    /// The subscripts that the path passed, even if it failed later.
    pub subscripts: Vec<Subscript>,
}

/// The name of a value. A back end makes it legal and unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValueName {
    /// The user chose it, with `NAME=`.
    Given(CompactString),
    /// That of the variable or the member.
    Derived(CompactString),
    /// It has none, and goes by its number.
    Numbered,
}

/// What to record.
#[derive(Clone, Debug)]
pub enum Reading<'a> {
    /// A value of the source program.
    Typed(TypedValue),
    /// The register that holds a result, whatever the DWARF says: as this type, or else as a word.
    ResultRegister(Option<FetchType>),
    /// An argument of an SDT marker.
    MarkerArgument {
        /// Where it is.
        storage: Storage,
        /// Its width.
        bits: u64,
        /// Whether it has a sign.
        signed: bool,
    },
    /// A fetch in the kernel's own syntax, with its type if the spec gives one.
    Raw(&'a Fetch, Option<FetchType>),
}

impl<'a> Plan<'a> {
    /// Finds the sites of `spec`. Of `options`, only `inlines`, `inside` and `with` count.
    pub fn new(
        target: &'a Target<'a>,
        spec: &'a Spec,
        options: &Options,
        rules: &dyn ProbeRules,
    ) -> Result<Self> {
        let finder = Finder::new(target, rules);
        let sites = match (&options.with, spec.first_use_of(IT)) {
            (Some(name), _) => sites_with(&WantedParameter::new(target, name)?, finder, spec, options)?,
            (None, Some(span)) => return Err(Error::NoParameterType(span)),
            (None, None) => find_sites(finder, spec, options)?,
        };
        Ok(Self {
            variable_names: variable_names(target, spec, &sites)?,
            sites,
            target,
            spec,
            reads_variables: spec.reads_variables(),
            overwrites_below_stack: rules.overwrites_below_stack(),
        })
    }

    /// The plan for `sites` that have been found some other way. Only the arguments of `spec` count.
    pub(crate) fn of_sites(
        target: &'a Target<'a>,
        spec: &'a Spec,
        sites: Vec<Site>,
        rules: &dyn ProbeRules,
    ) -> Self {
        let (reads_variables, overwrites_below_stack) =
            (spec.reads_variables(), rules.overwrites_below_stack());
        Self { sites, target, spec, reads_variables, overwrites_below_stack, variable_names: Vec::new() }
    }

    /// Reads the variables of `site`, which is one of the plan's, wherever a back end has moved it.
    pub fn context<'s>(&'s self, site: &'s Site) -> Result<SiteContext<'s>> {
        SiteContext::new(self.target, site, self.reads_variables, self.overwrites_below_stack)
    }

    /// The values at one site: those of its marker, then those of the spec with `$params` and `$vars` expanded.
    pub fn values(&self, context: &SiteContext<'_>) -> Result<Vec<NamedValue<'a>>> {
        let mut values = Vec::new();
        self.add_values(context, &mut values)?;
        Ok(values)
    }

    /// Like [`Self::values`], but adds to a list that can serve many sites.
    pub(crate) fn add_values(
        &self,
        context: &SiteContext<'_>,
        values: &mut Vec<NamedValue<'a>>,
    ) -> Result<()> {
        for (number, argument) in (1..).zip(context.site.marker.iter().flat_map(|marker| &marker.arguments)) {
            let storage = Storage::new(argument.location.clone(), AddressOwner::Bound);
            let reading = Reading::MarkerArgument {
                storage,
                bits: u64::from(argument.size) * 8,
                signed: argument.signed,
            };
            let name = format_compact!("arg{number}");
            values.push(NamedValue::new(ValueName::Derived(name.clone()), &name, None, Ok(reading))?);
        }
        for (position, argument) in self.spec.arguments.iter().enumerate() {
            let named = |default, reading| {
                let name = argument.name.as_ref().map_or(default, |given| ValueName::Given(given.into()));
                NamedValue::new(name, &argument.text, Some(position), reading)
            };
            match &argument.expression {
                Expression::Path(path) => {
                    let is_at_return = self.spec.place.is_return();
                    let mut evaluator = Evaluator::new(context, path, is_at_return, &self.variable_names);
                    let value = named(default_name(path), read_path(context, &mut evaluator, path))?;
                    values.push(NamedValue { subscripts: evaluator.into_subscripts(), ..value });
                }
                Expression::Raw(fetch, given) => {
                    values.push(named(ValueName::Numbered, Ok(Reading::Raw(fetch, *given)))?)
                }
                Expression::Parameters | Expression::Variables if !context.has_dwarf() => {
                    values.push(named(ValueName::Numbered, Err(context.no_debug_info().into()))?);
                }
                many => {
                    for variable in expansion(context, matches!(many, Expression::Variables))? {
                        let typed = Walk::new(context, false).finish(local_value(context, variable)?, None);
                        let name = ValueName::Derived(variable.name.as_str().into());
                        values.push(NamedValue::new(
                            name,
                            &variable.name,
                            Some(position),
                            typed.map(Reading::Typed),
                        )?);
                    }
                }
            }
        }
        Ok(())
    }
}

impl<'a> NamedValue<'a> {
    fn new(
        name: ValueName,
        expression: &str,
        position: Option<usize>,
        reading: Outcome<Reading<'a>>,
    ) -> Result<Self> {
        let (reading, failed_step) = match reading {
            Ok(reading) => (Ok(reading), None),
            Err(Stop::Unavailable(reason, step)) => (Err(reason), step),
            Err(Stop::Failed(error)) => return Err(*error),
        };
        Ok(Self {
            name,
            expression: expression.into(),
            position,
            reading,
            failed_step,
            subscripts: Vec::new(),
        })
    }
}

/// The sites of `spec` in the functions that have the `wanted` parameter.
fn sites_with(
    wanted: &WantedParameter<'_>,
    finder: Finder<'_>,
    spec: &Spec,
    options: &Options,
) -> Result<Vec<Site>> {
    let keeps = |function: &Declaration| Ok(wanted.position_in(function)?.is_some());
    let mut sites = find_sites(Finder { keeps: Some(&keeps), ..finder }, spec, options)?;
    for site in &mut sites {
        site.wanted_parameter =
            site.scope.as_ref().map(|scope| wanted.position_in(&scope.declaration)).transpose()?.flatten();
    }
    // A place such as `FILE:LINE` names no function, so its sites have not been narrowed yet.
    sites.retain(|site| site.wanted_parameter.is_some());
    if sites.is_empty() { Err(Error::NoSuchParameter(spec.place_text().into())) } else { Ok(sites) }
}

/// `vfs_* mask` has to leave `mask` out where a function has none, even if some enumerator has that name.
fn variable_names(target: &Target<'_>, spec: &Spec, sites: &[Site]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for argument in spec.arguments.iter().filter(|_| sites.len() > 1) {
        argument.expression.has_root(|root| {
            if let Root::Variable(name) = root {
                names.push(name);
            }
            false
        });
    }
    names.sort_unstable();
    names.dedup();
    let mut found = Vec::new();
    for name in names {
        if may_name_constant(target, name)? {
            for scope in sites.iter().filter_map(|site| site.scope.as_ref()) {
                if target.variables(&scope.declaration)?.iter().any(|variable| variable.name == name) {
                    found.push(name.clone());
                    break;
                }
            }
        }
    }
    Ok(found)
}

fn read_path(
    context: &SiteContext<'_>,
    evaluator: &mut Evaluator<'_>,
    path: &PathSpec,
) -> Outcome<Reading<'static>> {
    static TASK_NAME: LazyLock<Fetch> = LazyLock::new(|| Fetch::of(Source::Comm));
    match (path.term.as_root(), path.cast) {
        // With a type of its own, `$retval` is the register, whatever the DWARF says.
        (Some(Root::ReturnValue), Some(Cast::Type(given)))
            if !given.element.is_text() && given.length.is_none() =>
        {
            return Ok(Reading::ResultRegister(Some(given)));
        }
        (Some(Root::ReturnValue), None) if !has_prototype(context)? => {
            return Ok(Reading::ResultRegister(None));
        }
        _ => {}
    }
    let typed = evaluator.argument(path)?;
    // The task's name is text, and its address is not to be had on most kernels.
    let is_text = path.cast.is_none_or(|cast| cast == Cast::Type(Element::String.into()));
    let is_task_name = |storage: &Storage| matches!(&storage.location, Location::ComputedValue(expr) if **expr == Expr::TaskName);
    if is_text && typed.value.storage.as_ref().is_ok_and(is_task_name) {
        return Ok(Reading::Raw(&TASK_NAME, None));
    }
    Ok(Reading::Typed(typed))
}

/// perf's names: a path's last member, or the variable, with its type if the spec gives one.
fn default_name(path: &PathSpec) -> ValueName {
    match (path.term.as_root(), path.cast, path.term.last_name()) {
        (.., None) => ValueName::Numbered,
        (Some(Root::Variable(_)), Some(Cast::Type(given)), Some(name)) => {
            ValueName::Derived(format_compact!("{name}_{given}"))
        }
        (Some(Root::Variable(_)), Some(Cast::Format(format)), Some(name)) => {
            ValueName::Derived(format_compact!("{name}_{}", format.letter()))
        }
        (.., Some(name)) if tuple_field(name).is_some() => ValueName::Derived(name_of_tuple_field(path)),
        (.., Some(name)) => ValueName::Derived(name.into()),
    }
}

/// A number alone says little, so the name starts at the last variable or field that has a name: `o_Some_0`.
fn name_of_tuple_field(path: &PathSpec) -> CompactString {
    let mut words = path.term.names();
    let is_own = |name: &&str| tuple_field(name).is_none() && !name.starts_with(char::is_uppercase);
    words.drain(..words.iter().rposition(is_own).unwrap_or(0));
    words.into_iter().map(|name| tuple_field(name).unwrap_or(name)).collect::<Vec<_>>().join("_").into()
}
