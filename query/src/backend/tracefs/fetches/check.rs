//! The kernel's rules for one argument.

use compact_str::ToCompactString;
use probedex_schema::{Arch, Feature, Features, ImageKind, Refusal, Symbol, SymbolKind, TypeKind};

use super::{Here, Outcome};
use crate::anchor::is_init_memory;
use crate::error::Result;
use crate::fetch::{Element, Fetch, FetchType, Format, Source};
use crate::sites::Candidate;
use crate::{ProbeKind, Target, Unavailable, limits};

/// The words in the smallest kernel stack that a 64-bit kernel has.
const STACK_WORDS: u32 = 2048;

fn refuse_if(condition: bool, text: &str) -> Outcome<()> {
    if condition { Err(Unavailable::Refused(text.into()).into()) } else { Ok(()) }
}

impl Target<'_> {
    /// A program can run on any kernel, unless one is named. An index of format 1 has only the release.
    fn may_limit_nesting(&self) -> bool {
        let image = self.kernel.unwrap_or(self.index).image();
        let by_release = Features::of_release(image.release.as_deref(), image.arch);
        image.kind == ImageKind::Program
            || image.features.has(Feature::LimitedNesting)
            || by_release.has(Feature::LimitedNesting)
    }

    /// A kernel that finds the probed symbol in its BTF refuses `$retval` if the function returns void.
    /// Only the DWARF of a compiled function can rule that out.
    pub(crate) fn may_refuse_return_value(&self, site: &Candidate) -> Result<bool> {
        let returns = site.scope.as_ref().and_then(|scope| scope.declaration.returns);
        let returns = returns.map(|id| self.type_(id)).transpose()?;
        Ok(self.has(Feature::BtfArguments) && returns.is_none_or(|returns| returns.kind == TypeKind::Other))
    }
}

impl Here<'_> {
    fn need(&self, condition: bool, feature: Feature) -> Outcome<()> {
        if condition && !self.target.has(feature) { Err(Unavailable::Lacks(feature).into()) } else { Ok(()) }
    }

    /// The rules that only a fetch of the user's own can break.
    pub(super) fn check_raw(&self, fetch: &Fetch) -> Outcome<()> {
        let (kind, is_program) = (self.mode.kind, self.mode.kind == ProbeKind::Uprobe);
        match &fetch.source {
            Source::Register(name) => {
                refuse_if(kind == ProbeKind::Fprobe, "an fprobe has no registers; use $argN")?;
                refuse_if(
                    !self.target.arch().has_register(name),
                    "the kernel has no register of that name on this architecture",
                )
            }
            &Source::Argument(number) => {
                refuse_if(is_program, "$argN is for the kernel only")?;
                refuse_if(number > STACK_WORDS, "that argument would be past the end of a kernel stack")?;
                // The others' `regs_get_kernel_argument` gives 0 for an argument that is not in a register.
                let reads_stack =
                    matches!(self.target.index.image().arch, Arch::X86_64 | Arch::I386 | Arch::S390x);
                refuse_if(
                    !reads_stack && number as usize > self.target.arch().argument_registers.len(),
                    "on this architecture $argN reads only arguments that are in registers; name the parameter",
                )?;
                refuse_if(!self.site.is_function_start(), "$argN needs the entry of a function")?;
                refuse_if(
                    self.mode.at_boot && self.target.kind() == ImageKind::Module,
                    "$argN needs a module that is loaded",
                )
            }
            Source::Stack(Some(word)) => {
                refuse_if(!is_program && *word > STACK_WORDS, "that word is past the end of a kernel stack")
            }
            Source::FileOffset(_) => refuse_if(!is_program, "@+OFFSET is for programs only"),
            Source::Symbol(..) if is_program => {
                refuse_if(true, "@SYMBOL is for the kernel only; name the variable without the @")
            }
            Source::Symbol(name, _) => self.check_symbol(name),
            &Source::Immediate(value) => {
                let bits = u32::from(self.target.arch().word_size) * 8;
                refuse_if(
                    !(-(1 << (bits - 1))..1 << bits).contains(&value),
                    "the constant does not fit the kernel's word",
                )
            }
            _ => Ok(()),
        }
    }

    /// The kernel takes the first symbol of that name, of its own or of a module.
    fn check_symbol(&self, name: &str) -> Outcome<()> {
        let (target, mut symbols, mut lost_by) = (self.target, Vec::new(), Vec::new());
        for symbol in target.index.symbols_named(name)? {
            let owner = target.other_object(symbol.object)?;
            let is_module = owner.id.0 > 0 || target.index.image().kind == ImageKind::Module;
            // A module's symbols go with their memory.
            match is_module && symbol.address.is_some_and(|address| is_init_memory(&owner, address)) {
                true => lost_by.push(owner.id),
                false => symbols.push(symbol),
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
                return self.check_symbol_of(&Target::new(kernel)?, symbol);
            }
        }
        let knows_all = target.kernel.unwrap_or(target.index).image().kind == ImageKind::Kernel;
        match symbols.first() {
            Some(symbol) => self.check_symbol_of(target, symbol),
            None if !lost_by.is_empty() => Err(Unavailable::InitData.into()),
            None => refuse_if(knows_all, "the kernel has no symbol of that name"),
        }
    }

    /// `symbol` is from the index of `home`.
    fn check_symbol_of(&self, home: &Target<'_>, symbol: &Symbol) -> Outcome<()> {
        let Some(address) = symbol.address else { return Err(Unavailable::PerCpu.into()) };
        refuse_if(
            symbol.may_be_unlisted(),
            "kernels leave such symbols out of kallsyms, where @SYMBOL is looked up",
        )?;
        if !self.mode.at_boot && is_init_memory(&*home.other_object(symbol.object)?, address) {
            return Err(Unavailable::InitData.into());
        }
        // Without `CONFIG_KALLSYMS_ALL`, code is listed only if it is in the kernel's own text.
        let is_in_text = symbol.kind != SymbolKind::Data
            && home.code_at(address)?.is_some_and(|code| code.refusal != Some(Refusal::OutsideText));
        self.need(!is_in_text, Feature::DataSymbols)
    }

    /// `length` is that of the fetch's text.
    pub(super) fn check(&self, fetch: &Fetch, length: usize, fetch_type: FetchType) -> Outcome<()> {
        let (element, is_array) = (fetch_type.element, fetch_type.length.is_some());
        let is_string = matches!(element, Element::String | Element::UserString);
        let reads_user = fetch.reads.last().is_some_and(|read| read.user);
        match &fetch.source {
            Source::Comm | Source::Text(_) => {
                self.need(
                    true,
                    if fetch.source == Source::Comm { Feature::Comm } else { Feature::Immediates },
                )?;
                refuse_if(
                    !fetch.reads.is_empty() || fetch_type != Element::String.into(),
                    "text takes the type :string and no dereference",
                )?;
            }
            source => {
                refuse_if(
                    (source, self.mode.kind) == (&Source::ReturnValue, ProbeKind::Fprobe)
                        && self.target.may_refuse_return_value(self.site)?,
                    "an fprobe takes $retval only from a function that is known to return a value",
                )?;
                self.need(matches!(source, Source::Immediate(_)), Feature::Immediates)?;
                self.need(
                    matches!(source, Source::Argument(_)),
                    if self.mode.is_return { Feature::ArgumentsAtReturn } else { Feature::Arguments },
                )?;
                refuse_if(
                    (is_string || is_array) && !fetch.reads_memory(),
                    "a string or an array needs a memory fetch, such as +0(%di)",
                )?;
            }
        }
        self.need(fetch.reads.iter().any(|read| read.user), Feature::UserReads)?;
        self.need(is_array, Feature::Arrays)?;
        refuse_if(
            is_array && reads_user && !is_string,
            "the kernel reads no array of numbers from user memory",
        )?;
        refuse_if(
            fetch.reads.iter().any(|read| i32::try_from(read.offset).is_err()),
            "an offset is past the kernel's 32 bits",
        )?;
        self.check_element(fetch, fetch_type)?;

        let source_steps = match fetch.source {
            Source::Symbol(..) => 3,
            Source::Address(_) | Source::FileOffset(_) => 2,
            _ => 1,
        };
        let extra_steps = match element {
            Element::Bitfield { .. } | Element::SymbolString => 1,
            Element::DentryName | Element::FileName => 3,
            _ => usize::from(is_string && is_array),
        };
        let steps = source_steps + fetch.reads.len() + extra_steps + usize::from(is_array) + 1;
        refuse_if(steps > limits::FETCH_STEPS, "it takes more dereferences than the kernel allows")?;
        let depth = fetch.reads.len()
            + match element {
                Element::DentryName => 2,
                Element::FileName => 3,
                _ => 0,
            };
        refuse_if(
            depth > limits::NESTED_READS && self.target.may_limit_nesting(),
            "it takes more than the 8 dereferences that Linux 7.3 and later allow",
        )?;
        // The kernel rewrites `%pd` and `%pD` as dereferences before it measures them.
        let rewritten = if matches!(element, Element::DentryName | Element::FileName) {
            "+0x0(+0x28(+0x100()))ing".len()
        } else {
            0
        };
        let is_long = length > 40 - rewritten
            && length + rewritten + 1 + fetch_type.to_compact_string().len() > limits::ARGUMENT_TEXT;
        refuse_if(is_long, "its fetch is longer than the 63 characters that the kernel takes")
    }

    fn check_element(&self, fetch: &Fetch, fetch_type: FetchType) -> Outcome<()> {
        let feature = match fetch_type.element {
            Element::Integer(Format::Hex, _) => return self.need(true, Feature::HexTypes),
            Element::Char => return self.need(true, Feature::CharType),
            Element::UserString => return self.need(true, Feature::UserStrings),
            Element::Integer(..) | Element::Bitfield { .. } | Element::String => return Ok(()),
            Element::Symbol => Feature::SymbolType,
            Element::SymbolString => Feature::SymbolStrings,
            Element::DentryName | Element::FileName => Feature::FileNames,
        };
        self.need(true, feature)?;
        refuse_if(self.mode.kind == ProbeKind::Uprobe, "that type is for the kernel only")?;
        refuse_if(
            feature != Feature::SymbolType && fetch_type.length.is_some(),
            "that type cannot be an array",
        )?;
        let is_direct = match (&fetch.source, fetch.reads.last()) {
            (_, Some(read)) => !read.user,
            (Source::Argument(_), None) => !self.mode.is_return,
            (Source::Immediate(_) | Source::Stack(None), None) => false,
            _ => true,
        };
        refuse_if(
            feature == Feature::SymbolStrings && !is_direct,
            ":symstr needs a register, an argument or kernel memory",
        )
    }
}
