//! A fetch in the kernel's syntax as part of an expression, such as the `$arg1` of `(tcp_sock)$arg1->snd_cwnd`.

use probedex_schema::{AddressOwner, Expr, ImageKind};

use super::names::{current_task, task_name};
use super::setting::Setting;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Fetch, Scalar, Source};
use crate::values::context::SiteContext;
use crate::values::globals::find_global;
use crate::values::outcome::{Outcome, mismatch};
use crate::values::storage::Storage;
use crate::values::type_names::scalar_type;
use crate::values::value::Value;

/// The word that `fetch` gives, as an `unsigned long`. `$current` and `$comm` have their own types.
pub(super) fn raw_value(setting: Setting<'_>, fetch: &Fetch, is_at_return: bool) -> Outcome<Value> {
    let (arch, refused) = (setting.target.arch(), Unavailable::Refused);
    let word = arch.word_size;
    let in_memory = |address| Storage::at(address, false);
    let mut storage = match *fetch.source() {
        Source::CurrentTask if fetch.reads().is_empty() => return current_task(setting),
        Source::Comm if fetch.reads().is_empty() => return task_name(setting),
        Source::Comm | Source::Text(_) | Source::FileOffset(_) | Source::PerCpu(..) => {
            return mismatch(format!("{fetch} cannot be part of an expression"));
        }
        // A plan's registers are those of its site, which for a return is the function's entry.
        Source::Register(_) | Source::Stack(_) if is_at_return => {
            return mismatch("at a return, an expression can use $retval and $argN, but no register".into());
        }
        Source::CurrentTask => current_task(setting)?.storage?,
        Source::ReturnValue => Storage::of(Expr::ReturnValue),
        Source::Register(ref name) => match arch.register(name) {
            Some(register) => Storage::of(Expr::Register(register)),
            None if arch.has_register(name) => {
                return mismatch(format!(
                    "{name} can only be recorded as it is, since it is no general register"
                ));
            }
            None => return Err(refused(KernelRule::UnknownRegister).into()),
        },
        Source::Stack(None) => Storage::of(Expr::Register(arch.stack_pointer)),
        Source::Stack(Some(number)) => {
            in_memory(Expr::Register(arch.stack_pointer).plus(i64::from(number) * i64::from(word)))
        }
        Source::Argument(_) if !setting.context.site.is_function_start() => {
            return Err(refused(KernelRule::ArgumentAwayFromEntry).into());
        }
        Source::Argument(number) => match arch.argument_registers.get(number as usize - 1) {
            Some(&register) => Storage::of(Expr::Register(probedex_schema::Register(register))),
            None => return mismatch("that argument is not in a register; name the parameter".into()),
        },
        Source::Immediate(number) => Storage::of(Expr::Constant(number as u64)),
        Source::Address(address) => in_memory(Expr::Constant(address)),
        Source::Symbol(ref name, offset) => in_memory(symbol_address(setting, name)?.plus(offset)),
    };
    for read in fetch.reads() {
        storage = storage.pointee(read.user, arch)?.element(read.offset, None)?;
    }
    Ok(Value::new(Ok(storage), Some(scalar_type(setting.target, Scalar::Long(false))?), setting.unit()))
}

/// Where the word that `fetch` gives is.
pub(crate) fn raw_storage(context: &SiteContext<'_>, fetch: &Fetch, is_at_return: bool) -> Outcome<Storage> {
    Ok(raw_value(Setting { context, target: context.target, user: false }, fetch, is_at_return)?.storage?)
}

/// Where `@name` reads. For a per-CPU variable, that is in this CPU's copy.
fn symbol_address(setting: Setting<'_>, name: &str) -> Outcome<Expr> {
    if setting.target.kind() == ImageKind::Program {
        return Err(Unavailable::Refused(KernelRule::SymbolInProgram).into());
    }
    if let Some(global) = find_global(setting.context, name)? {
        return Ok(global.storage?.address()?);
    }
    match &setting.target.index.symbols_named(name)?[..] {
        [] => Err(Unavailable::Refused(KernelRule::UnknownSymbol).into()),
        [only] => {
            Ok(Expr::Address(only.address.ok_or(Unavailable::PerCpu)?, AddressOwner::Object(only.object)))
        }
        _ => Err(Unavailable::Ambiguous(format!("several symbols are called {name}")).into()),
    }
}
