//! One site, with the kind of probe that goes there.

use probedex_schema::Feature;

use crate::backend::tracefs::definition::ProbeKind;
use crate::backend::tracefs::mode::Mode;
use crate::site::Site;
use crate::spec::Format;
use crate::target::Target;
use crate::values::SiteContext;

/// What lowering a value depends on.
pub(crate) struct ProbeContext<'a> {
    pub(super) target: &'a Target<'a>,
    pub(super) site: &'a Site,
    pub(crate) context: &'a SiteContext<'a>,
    pub(super) mode: Mode,
}

impl<'a> ProbeContext<'a> {
    pub(crate) fn new(context: &'a SiteContext<'a>, mode: Mode) -> Self {
        Self { target: context.target, site: context.site, context, mode }
    }

    /// Whether this is an `r:` probe or an fprobe's `%return`, which fires with the instruction pointer in
    /// the caller. A `p:` probe on a return instruction is not: it fires at its address, like any other.
    pub(crate) fn is_return_probe(&self) -> bool {
        self.mode.is_return && !self.site.is_on_return_instruction()
    }

    /// The default format of an integer that is not signed.
    pub(super) fn plain_format(&self) -> Format {
        if self.target.has(Feature::HexTypes) { Format::Hex } else { Format::Unsigned }
    }

    /// Whether registers and the stack are those of the site itself.
    pub(super) fn sees_registers(&self) -> bool {
        !self.mode.is_return && self.mode.kind != ProbeKind::Fprobe
    }
}
