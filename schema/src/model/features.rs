//! The probe syntax that a kernel takes.

use crate::Arch;

coded_enum! {
    /// A form that only some kernels have. The label is the form as a user writes it.
    pub enum Feature {
        /// `x8` to `x64`.
        HexTypes = 0 => ":x8 to :x64",
        /// `$comm`.
        Comm = 1 => "$comm",
        /// `$argN` at a function's entry.
        Arguments = 2 => "$argN",
        /// `$argN` in a return probe.
        ArgumentsAtReturn = 3 => "$argN in a return probe",
        /// `+uN(…)`.
        UserReads = 4 => "+u",
        /// `\N`.
        Immediates = 5 => "\\N",
        /// `:ustring`.
        UserStrings = 6 => ":ustring",
        /// `:symbol`.
        SymbolType = 7 => ":symbol",
        /// `:symstr`.
        SymbolStrings = 8 => ":symstr",
        /// `:char`.
        CharType = 9 => ":char",
        /// `TYPE[N]`.
        Arrays = 10 => ":TYPE[N]",
        /// `:%pd` and `:%pD`.
        FileNames = 11 => ":%pd",
        /// `f:` events.
        Fprobes = 12 => "fprobe events",
        /// `PLACE%return`.
        ReturnSuffix = 13 => "%return",
        /// Several probes in one event.
        SharedEvents = 14 => "several probes in an event",
        /// A return probe written with an offset, such as `_stext+N`.
        ReturnAtOffset = 15 => "return probes at SYMBOL+OFFSET",
        /// A uprobe's reference counter.
        Semaphores = 16 => "uprobe semaphores",
        /// kallsyms holds data symbols.
        DataSymbols = 17 => "@SYMBOL",
        /// The kernel looks a probed function up in its BTF.
        BtfArguments = 18 => "BTF arguments",
        /// Not syntax, but needed to predict event formats: `events/header_page` gives its field `overwrite`
        /// the type `char`.
        CharOverwriteField = 19 => "char overwrite",
        /// A limit of newer kernels: a fetch nests at most eight dereferences.
        LimitedNesting = 20 => "at most 8 dereferences",
        /// `$current`, the address of the task that runs.
        CurrentTask = 21 => "$current",
        /// `this_cpu_ptr(…)` and `this_cpu_read(…)`.
        PerCpu = 22 => "this_cpu_read()",
    }
}

impl Feature {
    /// The text in the kernel's tracing README that announces the form, and the first mainline
    /// release that has it. Forms that depend on the configuration have no such release.
    fn evidence(self) -> (Option<&'static str>, Option<(u32, u32)>) {
        let (marker, since) = match self {
            Self::HexTypes => ("x8/16/32/64", (4, 9)),
            Self::Comm => ("$comm", (4, 8)),
            Self::Arguments => ("$comm, $arg<N>", (4, 20)),
            Self::ArgumentsAtReturn => ("kernel return probes support", (6, 9)),
            Self::UserReads => ("[u]<offset>", (5, 3)),
            Self::Immediates => ("\\imm-value", (5, 4)),
            Self::UserStrings => ("ustring", (5, 3)),
            Self::SymbolType => ("string, symbol", (4, 20)),
            Self::SymbolStrings => ("symstr", (6, 2)),
            Self::CharType => ("char, string", (6, 3)),
            Self::Arrays => ("<array-size>", (4, 20)),
            Self::FileNames => ("%pd/%pD", (6, 10)),
            Self::ReturnSuffix => ("]%return", (5, 10)),
            Self::SharedEvents => ("Create/append/", (5, 4)),
            Self::ReturnAtOffset => ("place (kretprobe): ", (4, 12)),
            Self::Semaphores => ("ref_ctr_offset", (4, 20)),
            Self::CurrentTask => ("$current", (7, 3)),
            Self::PerCpu => ("this_cpu_read(", (7, 3)),
            Self::Fprobes => return (Some("f[:[<group>/]"), None),
            Self::BtfArguments => return (Some("<argname>"), None),
            Self::LimitedNesting => return (None, Some((7, 3))),
            Self::DataSymbols | Self::CharOverwriteField => return (None, None),
        };
        (Some(marker), Some(since))
    }
}

/// A release from which `arch` is known to select `HAVE_FUNCTION_ARG_ACCESS_API`, which `$argN` needs.
fn arguments_since(arch: Arch) -> Option<(u32, u32)> {
    match arch {
        Arch::X86_64 | Arch::I386 => Feature::Arguments.evidence().1,
        Arch::Arm64 => Some((5, 2)),
        Arch::Riscv64 | Arch::S390x => Some((6, 1)),
        Arch::Ppc64le => Some((6, 12)),
        Arch::Arm => None,
    }
}

/// A set of [`Feature`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(pub(crate) u32);

impl Features {
    /// The release assumed for a kernel that says nothing of itself.
    const BASELINE: (u32, u32) = (5, 4);

    /// The forms that a kernel's tracing README announces.
    pub fn of_readme(readme: &str) -> Self {
        Self::matching(|feature| feature.evidence().0.is_some_and(|marker| readme.contains(marker)))
    }

    /// The first two numbers of a release.
    pub fn version_of(release: Option<&str>) -> Option<(u32, u32)> {
        let mut numbers = release?.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// The forms that every kernel of a release such as `6.1.0-9-amd64` has on `arch`.
    pub fn of_release(release: Option<&str>, arch: Arch) -> Self {
        let version = Self::version_of(release).unwrap_or(Self::BASELINE);
        Self::matching(|feature| {
            let since =
                if feature == Feature::Arguments { arguments_since(arch) } else { feature.evidence().1 };
            since.is_some_and(|since| since <= version)
        })
    }

    /// Every form.
    pub fn all() -> Self {
        Self::matching(|_| true)
    }

    /// Whether the set holds `feature`.
    pub fn has(self, feature: Feature) -> bool {
        // From 6.9 on the README offers `$argN` in return probes even where, as on 32-bit Arm, the
        // kernel has no `$argN` at all.
        let has_its_base = feature != Feature::ArgumentsAtReturn || self.has(Feature::Arguments);
        self.0 & (1 << feature as u32) != 0 && has_its_base
    }

    /// The set with `feature` added.
    pub fn with(self, feature: Feature) -> Self {
        Self(self.0 | 1 << feature as u32)
    }

    fn matching(test: impl Fn(Feature) -> bool) -> Self {
        Feature::ALL.iter().copied().filter(|&feature| test(feature)).fold(Self(0), Self::with)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_has_the_forms_that_came_no_later() {
        let cases = [
            (Some("5.9.16"), Arch::X86_64, Feature::ReturnSuffix, false),
            (Some("5.10.0-33-amd64"), Arch::X86_64, Feature::ReturnSuffix, true),
            (Some("6.1.0"), Arch::X86_64, Feature::ReturnSuffix, true),
            (Some("6.12.0"), Arch::X86_64, Feature::Fprobes, false),
            (Some("6.12.0"), Arch::Arm, Feature::Arguments, false),
            (Some("6.12.0"), Arch::Arm, Feature::ArgumentsAtReturn, false),
            (Some("custom"), Arch::X86_64, Feature::Immediates, true),
            (None, Arch::X86_64, Feature::ReturnSuffix, false),
        ];
        for (release, arch, feature, expected) in cases {
            assert_eq!(Features::of_release(release, arch).has(feature), expected, "{release:?} {feature:?}");
        }
    }
}
