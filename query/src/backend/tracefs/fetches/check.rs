//! The kernel's rules for one argument.

use compact_str::ToCompactString;
use probedex_schema::{Arch, Feature, Features, ImageKind, Refusal, Symbol, SymbolKind};

use super::probe_context::ProbeContext;
use crate::backend::tracefs::anchors::is_init_memory;
use crate::backend::tracefs::definition::ProbeKind;
use crate::backend::tracefs::limits;
use crate::backend::tracefs::void_results::may_refuse_return_value;
use crate::reason::{KernelRule, Unavailable};
use crate::spec::{Element, Fetch, FetchType, Format, Source};
use crate::target::Target;
use crate::values::{Outcome, Stop, Subscript};

/// The words in the smallest kernel stack that a 64-bit kernel has.
const STACK_WORDS: u32 = 2048;

/// A fetch of this length fits with any type, so the type need not be measured.
const ALWAYS_SHORT_ENOUGH: usize = 40;

fn fits_offset(bytes: i64) -> bool {
    i32::try_from(bytes).is_ok()
}

/// Each subscript of a path becomes part of an offset.
pub(crate) fn check_subscripts(subscripts: &[Subscript]) -> Outcome<()> {
    let reason = Unavailable::Refused(KernelRule::SubscriptTooWide { limit: limits::OFFSET_BITS });
    match subscripts.iter().find(|subscript| !fits_offset(subscript.bytes)) {
        Some(subscript) => Err(Stop::Unavailable(reason, subscript.span.clone())),
        None => Ok(()),
    }
}

fn refuse_if(condition: bool, rule: KernelRule) -> Outcome<()> {
    if condition { Err(Unavailable::Refused(rule).into()) } else { Ok(()) }
}

/// A program can run on any kernel, unless one is named. An index of format 1 has only the release.
fn may_limit_nesting(target: &Target<'_>) -> bool {
    let image = target.kernel_index().image();
    let by_release = Features::of_release(image.release.as_deref(), image.arch);
    image.kind == ImageKind::Program
        || image.features.has(Feature::LimitedNesting)
        || by_release.has(Feature::LimitedNesting)
}

/// An index of format 1 has not looked for `$current` in the README, so its release has to tell.
fn is_release_with_current(target: &Target<'_>) -> bool {
    let (index, image) = (target.kernel_index(), target.kernel_index().image());
    index.format_version() < 2
        && Features::of_release(image.release.as_deref(), image.arch).has(Feature::CurrentTask)
}

fn need(probe: &ProbeContext<'_>, condition: bool, feature: Feature) -> Outcome<()> {
    if condition && !probe.target.has(feature) { Err(Unavailable::Lacks(feature).into()) } else { Ok(()) }
}

/// The rules that only a fetch of the user's own can break.
pub(super) fn check_raw(probe: &ProbeContext<'_>, fetch: &Fetch) -> Outcome<()> {
    let (kind, is_program) = (probe.mode.kind, probe.mode.kind == ProbeKind::Uprobe);
    match &fetch.source {
        Source::Register(name) => {
            refuse_if(kind == ProbeKind::Fprobe, KernelRule::FprobeRegister)?;
            refuse_if(!probe.target.arch().has_register(name), KernelRule::UnknownRegister)
        }
        &Source::Argument(number) => {
            refuse_if(is_program, KernelRule::ArgumentInProgram)?;
            refuse_if(number > STACK_WORDS, KernelRule::ArgumentPastStack)?;
            // The others' `regs_get_kernel_argument` gives 0 for an argument that is not in a register.
            let reads_stack =
                matches!(probe.target.index.image().arch, Arch::X86_64 | Arch::I386 | Arch::S390x);
            refuse_if(
                !reads_stack && number as usize > probe.target.arch().argument_registers.len(),
                KernelRule::ArgumentOnStack,
            )?;
            refuse_if(!probe.site.is_function_start(), KernelRule::ArgumentAwayFromEntry)?;
            refuse_if(
                probe.mode.at_boot && probe.target.kind() == ImageKind::Module,
                KernelRule::ArgumentInUnloadedModule,
            )
        }
        Source::Stack(Some(word)) => refuse_if(!is_program && *word > STACK_WORDS, KernelRule::WordPastStack),
        Source::CurrentTask => refuse_if(is_program, KernelRule::CurrentInProgram),
        Source::FileOffset(_) => refuse_if(!is_program, KernelRule::FileOffsetInKernel),
        Source::Symbol(..) if is_program => refuse_if(true, KernelRule::SymbolInProgram),
        Source::Symbol(name, _) => check_symbol(probe, name),
        &Source::Immediate(value) => {
            let bits = u32::from(probe.target.arch().word_size) * 8;
            refuse_if(!(-(1 << (bits - 1))..1 << bits).contains(&value), KernelRule::ConstantTooWide)
        }
        _ => Ok(()),
    }
}

/// The kernel takes the first symbol of that name, of its own or of a module.
fn check_symbol(probe: &ProbeContext<'_>, name: &str) -> Outcome<()> {
    let (target, mut symbols, mut lost_by) = (probe.target, Vec::new(), Vec::new());
    for symbol in target.index.symbols_named(name)? {
        let owner = target.other_object(symbol.object)?;
        let is_module = owner.id.0 > 0 || target.index.image().kind == ImageKind::Module;
        // A module's symbols go with their memory.
        if is_module && symbol.address.is_some_and(|address| is_init_memory(&owner, address)) {
            lost_by.push(owner.id);
        } else {
            symbols.push(symbol);
        }
    }
    // Another module's namesake is not what was meant.
    if lost_by.contains(&target.object.id) {
        symbols.retain(|symbol| symbol.object.0 == 0 || symbol.object == target.object.id);
    }
    if let Some(kernel) = target.kernel {
        // A vmlinux comes before the module, and the module before any other.
        let theirs = kernel.symbols_named(name)?;
        if let Some(symbol) = theirs.first().filter(|symbol| symbol.object.0 == 0 || symbols.is_empty()) {
            return check_symbol_of(probe, &Target::new(kernel)?, symbol);
        }
    }
    let knows_all = target.kernel_index().image().kind == ImageKind::Kernel;
    match symbols.first() {
        Some(symbol) => check_symbol_of(probe, target, symbol),
        None if !lost_by.is_empty() => Err(Unavailable::InitData.into()),
        None => refuse_if(knows_all, KernelRule::UnknownSymbol),
    }
}

/// `symbol` is from the index of `home`.
fn check_symbol_of(probe: &ProbeContext<'_>, home: &Target<'_>, symbol: &Symbol) -> Outcome<()> {
    let Some(address) = symbol.address else { return Err(Unavailable::PerCpu.into()) };
    refuse_if(symbol.may_be_unlisted(), KernelRule::UnlistedSymbol)?;
    if !probe.mode.at_boot && is_init_memory(&*home.other_object(symbol.object)?, address) {
        return Err(Unavailable::InitData.into());
    }
    // Without `CONFIG_KALLSYMS_ALL`, code is listed only if it is in the kernel's own text.
    let is_in_text = symbol.kind != SymbolKind::Data
        && home.code_at(address)?.is_some_and(|code| code.refusal != Some(Refusal::OutsideText));
    need(probe, !is_in_text, Feature::DataSymbols)
}

/// The rules for every fetch.
pub(super) fn check_fetch(probe: &ProbeContext<'_>, fetch: &Fetch, fetch_type: FetchType) -> Outcome<()> {
    let (element, is_array) = (fetch_type.element, fetch_type.length.is_some());
    let is_string = element.is_string();
    let reads_user = fetch.reads.last().is_some_and(|read| read.user);
    match &fetch.source {
        Source::Comm | Source::Text(_) => {
            need(
                probe,
                true,
                if fetch.source == Source::Comm { Feature::Comm } else { Feature::Immediates },
            )?;
            refuse_if(
                !fetch.reads.is_empty() || fetch_type != Element::String.into(),
                KernelRule::TextAsOtherType,
            )?;
        }
        source => {
            refuse_if(
                (source, probe.mode.kind) == (&Source::ReturnValue, ProbeKind::Fprobe)
                    && may_refuse_return_value(probe.target, probe.site)?,
                KernelRule::FprobeVoidResult,
            )?;
            need(
                probe,
                *source == Source::CurrentTask && !is_release_with_current(probe.target),
                Feature::CurrentTask,
            )?;
            if let Source::PerCpu(pointer) = source {
                check_fetch(probe, pointer, Element::Integer(Format::Unsigned, 8).into())?;
            }
            need(probe, matches!(source, Source::Immediate(_)), Feature::Immediates)?;
            need(
                probe,
                matches!(source, Source::Argument(_)),
                if probe.mode.is_return { Feature::ArgumentsAtReturn } else { Feature::Arguments },
            )?;
            refuse_if((is_string || is_array) && !fetch.reads_memory(), KernelRule::SequenceWithoutRead)?;
        }
    }
    need(probe, fetch.reads.iter().any(|read| read.user), Feature::UserReads)?;
    need(probe, is_array, Feature::Arrays)?;
    refuse_if(is_array && reads_user && !is_string, KernelRule::UserArray)?;
    refuse_if(
        fetch.reads.iter().any(|read| !fits_offset(read.offset)),
        KernelRule::OffsetTooWide { limit: limits::OFFSET_BITS },
    )?;
    check_element(probe, fetch, fetch_type)?;

    check_size(fetch, fetch_type, || may_limit_nesting(probe.target))
}

/// The steps that the kernel compiles `fetch` to, and how deep its parentheses nest.
fn cost(fetch: &Fetch) -> (usize, usize) {
    let (steps, nesting) = match &fetch.source {
        Source::Symbol(..) => (3, 0),
        Source::Address(_) | Source::FileOffset(_) => (2, 0),
        Source::PerCpu(pointer) => {
            let (steps, nesting) = cost(pointer);
            (steps + 1, nesting + 1)
        }
        _ => (1, 0),
    };
    (steps + fetch.reads.len(), nesting + fetch.reads.len())
}

/// The kernel compiles a fetch into a short program, and measures both that and the text.
fn check_size(fetch: &Fetch, fetch_type: FetchType, limits_nesting: impl Fn() -> bool) -> Outcome<()> {
    let (element, is_array) = (fetch_type.element, fetch_type.length.is_some());
    let is_string = element.is_string();
    let (fetch_steps, nesting) = cost(fetch);
    let extra_steps = match element {
        Element::Bitfield { .. } | Element::SymbolString => 1,
        Element::DentryName | Element::FileName => 3,
        _ => usize::from(is_string && is_array),
    };
    let steps = fetch_steps + extra_steps + usize::from(is_array) + 1;
    refuse_if(steps > limits::FETCH_STEPS, KernelRule::TooManyReads)?;
    let depth = nesting
        + match element {
            Element::DentryName => 2,
            Element::FileName => 3,
            _ => 0,
        };
    refuse_if(
        depth > limits::NESTED_READS && limits_nesting(),
        KernelRule::NestedTooDeep { limit: limits::NESTED_READS },
    )?;
    // The kernel rewrites `%pd` and `%pD` as dereferences before it measures them.
    let rewritten = if matches!(element, Element::DentryName | Element::FileName) {
        "+0x0(+0x28(+0x100()))ing".len()
    } else {
        0
    };
    let length = fetch.text_length() + rewritten;
    let is_long = length > ALWAYS_SHORT_ENOUGH
        && length + ":".len() + fetch_type.to_compact_string().len() > limits::ARGUMENT_TEXT;
    refuse_if(is_long, KernelRule::FetchTooLong { limit: limits::ARGUMENT_TEXT })
}

fn check_element(probe: &ProbeContext<'_>, fetch: &Fetch, fetch_type: FetchType) -> Outcome<()> {
    let feature = match fetch_type.element {
        Element::Integer(Format::Hex, _) => return need(probe, true, Feature::HexTypes),
        Element::Char => return need(probe, true, Feature::CharType),
        Element::UserString => return need(probe, true, Feature::UserStrings),
        Element::Integer(..) | Element::Bitfield { .. } | Element::String => return Ok(()),
        Element::Symbol => Feature::SymbolType,
        Element::SymbolString => Feature::SymbolStrings,
        Element::DentryName | Element::FileName => Feature::FileNames,
    };
    need(probe, true, feature)?;
    refuse_if(probe.mode.kind == ProbeKind::Uprobe, KernelRule::KernelTypeInProgram)?;
    refuse_if(feature != Feature::SymbolType && fetch_type.length.is_some(), KernelRule::TypeAsArray)?;
    let is_direct = match (&fetch.source, fetch.reads.last()) {
        (_, Some(read)) => !read.user,
        (Source::Argument(_), None) => !probe.mode.is_return,
        (Source::Immediate(_) | Source::Stack(None) | Source::CurrentTask | Source::PerCpu(_), None) => false,
        _ => true,
    };
    refuse_if(feature == Feature::SymbolStrings && !is_direct, KernelRule::IndirectSymbolString)
}
