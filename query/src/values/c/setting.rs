//! Where an expression is evaluated, and the few questions that every kind of node asks there.

use std::sync::Arc;

use probedex_schema::{Expr, Type, TypeId, UnitId};

use crate::reason::Unavailable;
use crate::spec::{Scalar, Span, Suffix};
use crate::target::Target;
use crate::values::context::SiteContext;
use crate::values::outcome::{Outcome, Stop};
use crate::values::path::Walk;
use crate::values::storage::Storage;
use crate::values::type_names::scalar_type;
use crate::values::value::Value;

/// A computation, or why the site has none.
pub(super) type Computed = Result<Expr, Unavailable>;

/// Some of the members and subscripts that follow the start of a term.
pub(super) type Suffixes<'t> = &'t [(Suffix, Span)];

#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) context: &'a SiteContext<'a>,
    pub(super) target: &'a Target<'a>,
    /// Whether the spec says that every pointer leads to the memory of the current process.
    pub(super) user: bool,
}

impl Setting<'_> {
    /// The unit whose definitions hold for the types that the expression names.
    pub(super) fn unit(self) -> UnitId {
        let scope = self.context.site.scope.as_ref().filter(|_| self.context.has_dwarf());
        scope.map_or(self.target.object.first_unit, |scope| scope.instance.unit())
    }

    pub(super) fn word_bits(self) -> u8 {
        self.target.arch().word_size * 8
    }

    /// `value` with its type under any typedefs. A C++ reference to a number stands for the number.
    pub(super) fn settled(self, value: Value) -> Outcome<(Value, Arc<Type>)> {
        let typed = Walk::new(self.context, self.user).finish(value, None)?;
        Ok((typed.value, typed.bare_type))
    }

    /// A value that is the result of `computed`, and not in memory.
    pub(super) fn value(self, computed: Computed, type_id: TypeId) -> Value {
        Value::new(computed.map(Storage::of), Some(type_id), self.unit())
    }

    pub(super) fn constant(self, number: u64, scalar: Scalar) -> Outcome<Value> {
        Ok(self.value(Ok(Expr::Constant(number)), scalar_type(self.target, scalar)?))
    }
}

/// Points a failure at `span`, unless it already points at something inside that.
pub(super) fn blame<T>(outcome: Outcome<T>, span: &Span) -> Outcome<T> {
    outcome.map_err(|stop| match stop {
        Stop::Unavailable(reason, None) => Stop::Unavailable(reason, Some(span.clone())),
        other => other,
    })
}
