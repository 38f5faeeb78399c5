//! What a kernel or a module says of itself.

use gimli::Endianity;
use memchr::memmem;
use probedex_schema::{Arch, Feature, Features};

use super::layouts::FTRACE_SITES;
use crate::code::arch;
use crate::error::Result;
use crate::input::elf::{Elf, Section};
use crate::input::memory::Memory;
use crate::input::space::Space;
use crate::input::symbols::Symbols;
use crate::input::text;

/// The parts of a kernel's version and configuration that decide which probes it takes.
#[derive(Clone)]
pub(crate) struct KernelFacts {
    pub(crate) release: Option<String>,
    pub(crate) features: Features,
    /// Whether it refuses functions that have no ftrace site.
    pub(crate) refuses_notrace: bool,
    /// Whether a kprobe may sit on an ftrace site.
    pub(crate) kprobes_use_ftrace: bool,
}

/// The text of `events/header_page` that shows [`Feature::CharOverwriteField`].
pub(crate) const CHAR_OVERWRITE: &str = "field: char overwrite;";

/// The release in the first `Linux version 6.12.0 (…` among `strings`.
pub(crate) fn release_in_banner(strings: &[u8]) -> Option<String> {
    memmem::find_iter(strings, b"Linux version ").find_map(|found| {
        let word = strings[found..].split(|&byte| byte == b' ' || byte == 0).nth(2)?;
        word.first().is_some_and(u8::is_ascii_digit).then(|| text(word))
    })
}

/// The NUL-terminated string around the first match of `needle` in `data`.
fn string_around(data: &[u8], needle: &str) -> Option<String> {
    let found = memmem::find(data, needle.as_bytes())?;
    let start = memchr::memrchr(0, &data[..found]).map_or(0, |nul| nul + 1);
    data[start..].split(|&byte| byte == 0).next().map(text)
}

impl KernelFacts {
    pub(crate) fn of_kernel(elf: &Elf, space: &Space, symbols: &Symbols) -> Result<Self> {
        let strings = elf.data_of(".rodata")?;
        let release = release_in_banner(&strings);
        let mut features = match string_around(&strings, "fetcharg") {
            Some(readme) => Features::of_readme(&readme),
            None => Features::of_release(release.as_deref(), elf.arch),
        };
        // Nothing records `CONFIG_KALLSYMS_ALL`, which adds data to kallsyms. It is taken to be set if the
        // number of entries there is nearer to that of all symbols than to that of the code symbols.
        let memory = Memory::load(elf, space, |section| section.name == ".rodata")?;
        let count = symbols
            .named("kallsyms_num_syms")
            .and_then(|symbol| memory.starting_at(symbol.address)?.get(..4));
        let code = symbols.list.iter().filter(|symbol| symbol.is_code()).count() + symbols.padding.len();
        let data = symbols.list.len() + symbols.padding.len() - code;
        if count.is_some_and(|count| elf.endian().read_u32(count) as usize > code + data / 2) {
            features = features.with(Feature::DataSymbols);
        }
        for (message, feature) in [
            (CHAR_OVERWRITE, Feature::CharOverwriteField),
            ("Too many nested typecasts/dereferences", Feature::LimitedNesting),
        ] {
            if memmem::find(&strings, message.as_bytes()).is_some() {
                features = features.with(feature);
            }
        }
        Ok(Self {
            release,
            features,
            refuses_notrace: memmem::find(&strings, b"Could not probe notrace function").is_some(),
            kprobes_use_ftrace: symbols.named("kprobe_ftrace_handler").is_some() || arch::is_x86(elf.arch),
        })
    }

    /// What a module alone shows of its kernel. In doubt, the stricter rule holds.
    pub(crate) fn of_module(elf: &Elf) -> Result<Self> {
        let release = module_release(elf)?;
        Ok(Self {
            features: Features::of_release(release.as_deref(), elf.arch),
            release,
            refuses_notrace: FTRACE_SITES.section(elf).is_some(),
            kprobes_use_ftrace: matches!(elf.arch, Arch::X86_64 | Arch::I386 | Arch::Ppc64le | Arch::S390x),
        })
    }
}

/// The value of `key` in a module's `.modinfo`.
pub(crate) fn module_info(elf: &Elf, key: &str) -> Result<Option<String>> {
    let info = elf.data_of(".modinfo")?;
    let value =
        info.split(|&byte| byte == 0).find_map(|item| item.strip_prefix(key.as_bytes())?.strip_prefix(b"="));
    Ok(value.map(text))
}

/// The release of the kernel that a module was built for.
pub(crate) fn module_release(elf: &Elf) -> Result<Option<String>> {
    Ok(module_info(elf, "vermagic")?.and_then(|magic| magic.split(' ').next().map(Into::into)))
}

/// Whether the kernel keeps no copy of a section of a module once the module has started.
pub(crate) fn is_freed_after_loading(elf: &Elf, section: &Section) -> Result<bool> {
    if section.name.starts_with(".exit") {
        // A kernel without `CONFIG_MODULE_UNLOAD` has no use for it.
        return Ok(module_info(elf, "vermagic")?.is_some_and(|magic| !magic.contains("mod_unload")));
    }
    // The kernel reads the last two only while it loads the module.
    Ok([".init", ".modinfo", "__version"].iter().any(|start| section.name.starts_with(start)))
}
