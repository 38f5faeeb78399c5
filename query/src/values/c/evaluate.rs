//! Walking the tree of an expression.

use probedex_schema::{TypeKind, UnaryOp};

use super::casts::{
    cast, cast_to_pointer, check_points_to, container, last_cast, place_member, size_of, written_type,
};
use super::names::{constant, is_built_in};
use super::numbers::literal_type;
use super::operators::{binary, choice, in_host_order, network_order, number, operation_of, unary};
use super::per_cpu::{address_of_variable, this_cpu_pointer, this_cpu_read};
use super::pointers::{address_of, element, pointee};
use super::raw::raw_value;
use super::setting::{Setting, Suffixes, blame};
use super::texts::compare_text;
use super::{go, rust, sequences};
use crate::reason::Unavailable;
use crate::spec::{
    Builtin, Cast, Infix, PathSpec, Prefix, Root, Scalar, Source, Span, Step, Suffix, Term, TypeName,
};
use crate::values::context::SiteContext;
use crate::values::lookup::find_variable;
use crate::values::outcome::{Outcome, Stop, answer, mismatch};
use crate::values::path::Walk;
use crate::values::returns::return_value;
use crate::values::scopes::find_local;
use crate::values::type_names::{bare_tag, is_type_name, pointer_to, scalar_type};
use crate::values::types::bare_type;
use crate::values::value::{Subscript, TypedValue, Value};

/// Evaluates one argument at one site.
pub(crate) struct Evaluator<'a> {
    setting: Setting<'a>,
    walk: Walk<'a, SiteContext<'a>>,
    is_at_return: bool,
    /// What follows the argument's `:`.
    shown: Option<Cast>,
    /// The names that a variable has at some site of the spec. They mean nothing else at the other sites.
    variable_names: &'a [String],
}

impl<'a> Evaluator<'a> {
    pub(crate) fn new(
        context: &'a SiteContext<'a>,
        path: &PathSpec,
        is_at_return: bool,
        variable_names: &'a [String],
    ) -> Self {
        let setting = Setting { context, target: context.target, user: path.user };
        Self { setting, walk: Walk::new(context, path.user), is_at_return, shown: path.cast, variable_names }
    }

    /// The constant subscripts that have been passed.
    pub(crate) fn into_subscripts(self) -> Vec<Subscript> {
        self.walk.subscripts
    }

    pub(crate) fn argument(&mut self, path: &PathSpec) -> Outcome<TypedValue> {
        let value = match path.without_cast.as_deref() {
            None => self.whole(&path.term),
            Some((name, other)) if !is_type_name(self.setting.target, name)? => self.whole(other),
            // A variable hides a typedef, but not the tag of the kernel's `(file)%di->f_pos`.
            Some((name, other)) if find_local(self.setting.context, name).is_some() => {
                self.whole(other).or_else(|first| self.whole(&path.term).map_err(|_| first))
            }
            Some(_) => self.whole(&path.term),
        };
        self.walk.finish(value?, self.shown)
    }

    /// The value of a term that is all of an argument. If its first name fails, so does all of it.
    fn whole(&mut self, term: &Term) -> Outcome<Value> {
        let term = term.ungrouped();
        if let Some((variable, rest)) = self.longer_variable(term)? {
            return self.follow(variable, rest);
        }
        match &term.root {
            Root::Variable(_) | Root::ReturnValue => {
                let root = self.root(&term.root)?;
                self.follow(root, &term.suffixes)
            }
            Root::Cast(name, operand) => blame(self.cast(name, operand, true), &term.root_span),
            _ => self.term(term),
        }
    }

    fn term(&mut self, term: &Term) -> Outcome<Value> {
        if let Some((variable, rest)) = blame(self.longer_variable(term), &term.root_span)? {
            return self.follow(variable, rest);
        }
        let root = blame(self.root(&term.root), &term.root_span)?;
        self.follow(root, &term.suffixes)
    }

    /// The variable that `term` starts with, if its name takes in some of the members, and the rest of the term.
    fn longer_variable<'t>(&self, term: &'t Term) -> Outcome<Option<(Value, Suffixes<'t>)>> {
        go::package_variable(self.setting, term)?
            .map_or_else(|| rust::captured_part(self.setting, term), |found| Ok(Some(found)))
    }

    fn follow(&mut self, mut value: Value, suffixes: Suffixes<'_>) -> Outcome<Value> {
        for (suffix, span) in suffixes {
            let next = match suffix {
                Suffix::Step(Step::Index(index)) => self.constant_subscript(value, *index, span),
                Suffix::Step(step @ (Step::Dot(name) | Step::Arrow(name))) => self
                    .walk
                    .step(value.clone(), step, Some(span))
                    .or_else(|failure| rust::inner_member(self.setting, value, name, failure)),
                Suffix::Subscript(index) => self.subscript(value, index, span),
            };
            value = blame(next, span)?;
        }
        Ok(value)
    }

    fn subscript(&mut self, container: Value, index: &Term, span: &Span) -> Outcome<Value> {
        let index = number(self.setting, self.term(index)?, false)?;
        match index.as_constant() {
            Some(known) => self.constant_subscript(container, known as i64, span),
            None => element(self.setting, sequences::elements(self.setting, container, None)?, index),
        }
    }

    fn constant_subscript(&mut self, container: Value, index: i64, span: &Span) -> Outcome<Value> {
        let elements = sequences::elements(self.setting, container, Some(index))?;
        self.walk.step(elements, &Step::Index(index), Some(span))
    }

    fn root(&mut self, root: &Root) -> Outcome<Value> {
        let setting = self.setting;
        match root {
            Root::Variable(name) => self.name(name),
            Root::ReturnValue => return_value(setting.context),
            Root::Raw(fetch) => raw_value(setting, fetch, self.is_at_return),
            Root::Number(literal) => {
                setting.constant(literal.value, literal_type(*literal, setting.word_bits()))
            }
            Root::Character(byte) => {
                let character = setting.constant((*byte).into(), Scalar::Char(None))?;
                number(setting, character, false)?.into_value(setting)
            }
            Root::Text(_) => mismatch("a string can only be compared, with == or !=".into()),
            Root::Group(inner) => self.term(inner),
            Root::Prefix(Prefix::Complement, operand) => match go::unnamed_result(setting, operand) {
                Some(result) => self.name(&result).and_then(|value| self.follow(value, &operand.suffixes)),
                None => self.prefix(Prefix::Complement, operand),
            },
            Root::Prefix(operator, operand) => self.prefix(*operator, operand),
            Root::Infix(operator, operands) => self.infix(*operator, operands),
            Root::Choice(parts) => {
                choice(setting, self.term(&parts[0])?, self.term(&parts[1])?, self.term(&parts[2])?)
            }
            Root::Cast(name, operand) => self.cast(name, operand, false),
            Root::MemberCast(member, operand) => {
                let member = place_member(setting, member, true)?;
                self.kernel_cast(operand, |pointer| container(setting, pointer, &member))
            }
            Root::ContainerOf(member, operand) => {
                let (member, pointer) = (place_member(setting, member, false)?, self.term(operand)?);
                blame(check_points_to(setting, pointer.clone(), &member), &operand.span())?;
                container(setting, pointer, &member)
            }
            Root::OffsetOf(member) => {
                setting.constant(place_member(setting, member, false)?.offset, Scalar::Long(false))
            }
            Root::SizeOf(operand) => size_of(setting, &self.term(operand)?),
            Root::SizeOfType(name) => size_of(setting, &self.type_or_variable(name)?),
            Root::Call(builtin, argument) => self.call(*builtin, argument),
        }
    }

    /// A variable, or else a constant such as an enumerator. Where there is no DWARF to tell, a name in lower
    /// case is taken for a variable's.
    fn name(&self, name: &str) -> Outcome<Value> {
        let context = self.setting.context;
        let reason = match find_variable(context, name) {
            Err(Stop::Unavailable(reason, _)) => reason,
            found => return found,
        };
        let is_no_variable = match reason {
            Unavailable::NoSuchVariable { .. } => true,
            Unavailable::NoDebugInfo | Unavailable::ThinDebugInfo(_) | Unavailable::NeedsDwarf(_) => {
                is_built_in(name) || name.contains(char::is_uppercase)
            }
            _ => false,
        };
        let is_variable_elsewhere =
            self.variable_names.iter().any(|other| other == name) || context.declares(name);
        let found =
            if is_no_variable && !is_variable_elsewhere { constant(self.setting, name)? } else { None };
        Ok(found.ok_or(reason)?)
    }

    /// A value that has the type that `sizeof(name)` asks about.
    fn type_or_variable(&self, name: &TypeName) -> Outcome<Value> {
        if let Some(word) = name.as_word()
            && (find_local(self.setting.context, word).is_some() || !is_type_name(self.setting.target, word)?)
        {
            return blame(self.name(word), &name.span);
        }
        Ok(Value::new(Err(Unavailable::NoAddress), written_type(self.setting, name)?, self.setting.unit()))
    }

    fn prefix(&mut self, operator: Prefix, operand: &Term) -> Outcome<Value> {
        let (setting, value) = (self.setting, self.term(operand)?);
        match operator {
            Prefix::Plus => number(setting, value, false)?.into_value(setting),
            Prefix::Minus => unary(setting, UnaryOp::Negate, value),
            Prefix::Complement => unary(setting, UnaryOp::Complement, value),
            Prefix::Not => unary(setting, UnaryOp::Not, value),
            Prefix::Dereference => match setting.settled(value)? {
                (array, found) if found.kind == TypeKind::Array => {
                    self.walk.step(array, &Step::Index(0), None)
                }
                (pointer, found) => pointee(setting, pointer, &found),
            },
            Prefix::AddressOf if matches!(operand.ungrouped().root, Root::Variable(_)) => {
                address_of_variable(setting, value)
            }
            Prefix::AddressOf => address_of(setting, value),
        }
    }

    fn infix(&mut self, operator: Infix, [left, right]: &[Term; 2]) -> Outcome<Value> {
        if matches!(operator, Infix::Equal | Infix::NotEqual) {
            for (literal, other) in [(right, left), (left, right)] {
                if let Some(Root::Text(text)) = literal.ungrouped().as_root() {
                    return compare_text(self.setting, self.term(other)?, text, operator == Infix::Equal);
                }
                if let Some(name) = rust::variant_named(literal)
                    && let Ok(value) = answer(self.term(other))?
                    && let Some(test) =
                        rust::compare_variant(self.setting, value, name, operator == Infix::Equal)?
                {
                    return Ok(test);
                }
            }
        }
        let is_comparison = operation_of(operator).is_test() && !matches!(operator, Infix::And | Infix::Or);
        let mut operand = |own: &Term, other: &Term| {
            let value = self.term(own)?;
            let faces_number = matches!(other.ungrouped().as_root(), Some(Root::Number(_)));
            if is_comparison && faces_number { in_host_order(self.setting, value) } else { Ok(value) }
        };
        let (left, right) = (operand(left, right)?, operand(right, left)?);
        binary(self.setting, operator, left, right)
    }

    /// `(name)operand`. `is_last` says that the cast is all of the argument.
    fn cast(&mut self, name: &TypeName, operand: &Term, is_last: bool) -> Outcome<Value> {
        let setting = self.setting;
        let tag = name.as_word().map(|word| bare_tag(setting.target, word)).transpose();
        if let Some(record) = blame(tag, &name.span)?.flatten() {
            blame(bare_type(setting.target, Some(record), setting.unit()), &name.span)?;
            return self.kernel_cast(operand, |pointer| cast_to_pointer(setting, pointer, record));
        }
        let type_id = written_type(setting, name)?;
        let value = self.term(operand)?;
        if is_last { last_cast(setting, value, type_id, self.shown) } else { cast(setting, value, type_id) }
    }

    /// The kernel's casts bind more tightly than C's: `(tcp_sock)sk->snd_cwnd` converts what stands before the
    /// first `->`.
    fn kernel_cast(
        &mut self,
        operand: &Term,
        convert: impl FnOnce(Value) -> Outcome<Value>,
    ) -> Outcome<Value> {
        let arrow =
            operand.suffixes.iter().position(|(suffix, _)| matches!(suffix, Suffix::Step(Step::Arrow(_))));
        let (before, after) = operand.suffixes.split_at(arrow.unwrap_or(operand.suffixes.len()));
        let root = blame(self.root(&operand.root), &operand.root_span)?;
        let pointer = blame(convert(self.follow(root, before)?), &operand.root_span)?;
        self.follow(pointer, after)
    }

    fn call(&mut self, builtin: Builtin, argument: &Term) -> Outcome<Value> {
        let (setting, mut value) = (self.setting, self.term(argument)?);
        match (builtin, argument.as_root()) {
            (Builtin::Size(name), _) => sequences::size(setting, &value, name),
            (Builtin::NetworkOrder(bytes), _) => network_order(setting, value, bytes),
            // In the kernel's probes both macros take a per-CPU pointer, and `@SYMBOL` is the symbol's address.
            (_, Some(Root::Raw(fetch))) => {
                if matches!(fetch.source(), Source::Symbol(..)) && fetch.reads().is_empty() {
                    value = address_of(setting, value)?;
                }
                let word = scalar_type(setting.target, Scalar::Long(false))?;
                value.type_id = Some(pointer_to(setting.target, Some(word), None)?);
                let (pointer, found) = setting.settled(this_cpu_pointer(setting, value)?)?;
                if builtin == Builtin::ThisCpuRead { pointee(setting, pointer, &found) } else { Ok(pointer) }
            }
            (Builtin::ThisCpuPointer, _) => this_cpu_pointer(setting, value),
            (Builtin::ThisCpuRead, _) => this_cpu_read(setting, value),
        }
    }
}
