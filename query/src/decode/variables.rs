//! The variables at an instruction, with the values that a register dump gives them.

use std::sync::Arc;

use probedex_schema::{Address, ArchFacts, Expr, Machine, NoValue, Point, Register};

use super::registers::Registers;
use crate::error::Result;
use crate::meaning::{CodeNames, Contents, Datum, Detail, Needs, Shape, shape_of_value};
use crate::reason::Unavailable;
use crate::site::Site;
use crate::target::{Target, inline_chain, innermost_at, line_at};
use crate::values::{SiteContext, Storage, Value, expansion, local_value};

/// The most bytes that an expression gives.
const WIDEST: usize = 16;

/// The variables of one function, or of one inlined call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FrameVariables {
    /// The function's qualified name.
    pub function: String,
    /// Those in scope, in the order of their declarations.
    pub variables: Vec<DumpedVariable>,
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpedVariable {
    /// Its name.
    pub name: String,
    /// Its type.
    pub type_name: String,
    /// Its value. That is [`Datum::Unknown`] if it is in memory, or in a register that the dump lacks.
    pub value: std::result::Result<Datum, Unavailable>,
    pub(super) source: Value,
    /// How its value follows from the registers, if it does.
    pub(super) expr: Option<Expr>,
}

impl Machine for Registers {
    fn register(&self, register: Register) -> std::result::Result<u64, NoValue> {
        self.get(register).ok_or(NoValue::Unknown)
    }
}

/// The variables at `address`, for the innermost function there and then for each that it is inlined in.
pub(super) fn variables_at(
    target: &Target<'_>,
    address: Address,
    registers: &Registers,
    names: CodeNames<'_>,
) -> Result<Vec<FrameVariables>> {
    let Some(innermost) = innermost_at(target, address)? else { return Ok(Vec::new()) };
    let (mut frames, mut line) = (Vec::new(), line_at(target, address)?);
    for instance in inline_chain(target, &innermost)? {
        let scope = target.scope_of(Arc::clone(&instance))?;
        let function = scope.declaration.qualified_name().into();
        let site = Site { line, ..Site::at(Point::last(address), Some(scope), None) };
        let context = SiteContext::new(target, &site, true, false)?;
        let mut variables = Vec::new();
        for variable in expansion(&context, true)? {
            let source = local_value(&context, variable)?;
            let (value, expr) = match read(target, &source, registers, names)? {
                Ok((datum, expr)) => (Ok(datum), expr),
                Err(reason) => (Err(reason), None),
            };
            let (name, type_name) = (variable.name.to_string(), target.type_name(variable.type_id)?);
            variables.push(DumpedVariable { name, type_name, value, source, expr });
        }
        frames.push(FrameVariables { function, variables });
        line = instance.call_file.map(|file| (file, instance.call_line));
    }
    Ok(frames)
}

fn read(
    target: &Target<'_>,
    value: &Value,
    registers: &Registers,
    names: CodeNames<'_>,
) -> Result<std::result::Result<(Datum, Option<Expr>), Unavailable>> {
    let (shape, arch) = (shape_of_value(target, value)?, target.arch());
    Ok(value.storage.as_ref().map_err(Clone::clone).and_then(|storage| {
        let shape = shape?;
        if shape.is_in_parts() && shape.is_aggregate() {
            return Ok((read_parts(storage, &shape, arch, registers, names)?, None));
        }
        if !(1..=WIDEST).contains(&shape.size()) {
            return Err(Unavailable::Aggregate);
        }
        let expr = storage.expr(shape.size() as u64 * 8, arch)?;
        // Registers are read only on little-endian architectures.
        Ok(match expr.evaluate(registers) {
            Ok(bits) => (shape.read(&bits.to_le_bytes(), names), Some(expr)),
            Err(_) => (Datum::Unknown, None),
        })
    }))
}

/// A value such as a Rust enum, whose padding and inactive fields are nowhere.
fn read_parts(
    storage: &Storage,
    shape: &Shape,
    arch: &ArchFacts,
    registers: &Registers,
    names: CodeNames<'_>,
) -> std::result::Result<Datum, Unavailable> {
    let (mut contents, mut outcome) = (Contents::default(), None);
    for run in Needs::of(shape, Detail::NONE).runs.into_iter().filter(|run| run.len() <= WIDEST) {
        let part = storage.clone().part(run.start as u64 * 8, Some(shape.size() as u64 * 8));
        let bits = part.expr(run.len() as u64 * 8, arch).map(|expr| expr.evaluate(registers).ok());
        if let Ok(Some(bits)) = bits {
            contents.add(run.clone(), Ok(&bits.to_le_bytes()[..run.len()]));
        }
        outcome.get_or_insert(bits);
    }
    match outcome {
        Some(first) if contents.is_empty() => first.map(|_| Datum::Unknown),
        _ => Ok(shape.read_parts(&contents, names)),
    }
}
