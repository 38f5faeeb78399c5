//! One probe of a bpftrace program, with its variables and its action.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::sync::Arc;

use compact_str::CompactString;

use super::attach::AttachPoint;
use super::code::saved_register;
use super::values::Shown;
use crate::backend::tracefs::{KeptSite, Omission};
use crate::site::Site;

/// A site that gets a clause. It displays as that clause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Clause {
    /// Where it is.
    pub site: Site,
    /// What the default action prints first: the name that tracefs would give its event.
    pub event: CompactString,
    /// The variables that it sets.
    pub variables: Vec<BpftraceVariable>,
    /// The arguments that it lacks.
    pub omitted: Vec<Omission>,
    pub(super) attach_point: AttachPoint,
    /// What it does once its variables are set, unless that is to print them.
    pub(super) action: Option<Arc<str>>,
    /// Whether its probe is past the start of a symbol. A bpftrace without a disassembler, such as Debian 12's,
    /// refuses that where it can find the symbol in a file.
    pub is_at_offset: bool,
}

/// A variable of a [`Clause`]. It displays as the statement that sets it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BpftraceVariable {
    /// Its name, without the `$`.
    pub name: CompactString,
    pub(super) shown: Shown,
    /// The registers that its code takes from variables.
    pub(super) registers: BTreeSet<String>,
}

impl BpftraceVariable {
    /// Its part of a format for `printf`, and the arguments for that. An array is a tuple, unless it has one element.
    fn printed(&self) -> (String, Vec<String>) {
        let Self { name, shown: Shown { parts, is_array, conversion }, .. } = self;
        let conversions = vec![*conversion; parts.len()].join(",");
        let argument =
            |position| if parts.len() == 1 { format!(", ${name}") } else { format!(", ${name}.{position}") };
        let format =
            if *is_array { format!(" {name}={{{conversions}}}") } else { format!(" {name}={conversions}") };
        (format, (0..parts.len()).map(argument).collect())
    }
}

impl Display for BpftraceVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shown.parts[..] {
            [only] => write!(f, "${} = {only};", self.name),
            parts => write!(f, "${} = ({});", self.name, parts.join(", ")),
        }
    }
}

impl KeptSite for Clause {
    fn site(&self) -> &Site {
        &self.site
    }

    fn omitted(&self) -> &[Omission] {
        &self.omitted
    }
}

impl Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{{", self.attach_point)?;
        for name in self.variables.iter().flat_map(|variable| &variable.registers).collect::<BTreeSet<_>>() {
            writeln!(f, "\t{} = reg(\"{name}\");", saved_register(name))?;
        }
        self.variables.iter().try_for_each(|variable| writeln!(f, "\t{variable}"))?;
        if let Some(action) = &self.action {
            writeln!(f, "\t{action}")?;
        } else {
            let (formats, arguments): (String, Vec<_>) =
                self.variables.iter().map(BpftraceVariable::printed).unzip();
            writeln!(f, "\tprintf(\"{}{formats}\\n\"{});", self.event, arguments.concat().concat())?;
        }
        f.write_str("}")
    }
}
