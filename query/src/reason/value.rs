//! Why an argument is left out.

use std::fmt::{self, Display};

use compact_str::CompactString;
use probedex_schema::{Address, Feature, TypeId, UnitId};

use super::bpftrace_limit::BpftraceLimit;
use super::dwarf::NeedsDwarf;
use super::kernel_rule::KernelRule;
use super::site::OLD_INDEX;
use super::suggestions::Suggestions;

/// A name that a struct or a union does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownMember {
    pub(crate) record: TypeId,
    /// The unit whose definitions of types hold.
    pub(crate) unit: UnitId,
    /// The type as the source writes it.
    pub spelling: CompactString,
    /// The name that was asked for.
    pub name: CompactString,
}

/// Why an argument cannot be fetched at a site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unavailable {
    /// The compiler recorded no location for it in this function.
    OptimizedOut,
    /// It has no location here, or only the value that a register had at the entry.
    NotLiveHere {
        /// The nearest address at which it has one that a probe can read.
        nearest: Option<Address>,
    },
    /// Its stack slot is not yet filled.
    NotYetStored,
    /// Its declaration has not been reached.
    NotYetDeclared,
    /// The probe had to move to a neighbouring instruction, where the value may differ.
    Moved,
    /// It is a register or an address plus a constant, and the kernel cannot add.
    Sum,
    /// It is the address of a symbol, which moves at run time.
    SymbolAddress,
    /// It takes other arithmetic.
    Computed,
    /// It points to an object that has no address.
    ImplicitPointer,
    /// Its address is asked for, and it is not in memory.
    NoAddress,
    /// Its parts are in several places.
    Split,
    /// It is in a register that the kernel cannot read.
    Register,
    /// Each CPU has its own.
    PerCpu,
    /// Each thread has its own.
    ThreadLocal,
    /// The call-frame information does not give its frame.
    UnknownFrame,
    /// Its slot is below the stack pointer, where a kprobe's trap writes.
    BelowStack,
    /// Its location has an operation that probedex does not decode.
    Undecoded,
    /// The compiler is known to get such a location wrong.
    Misplaced,
    /// Its type has a descriptor, a virtual base, gaps or reversed bytes.
    Layout,
    /// It is a field of a variant that is known not to be active, or an element that a slice is known to lack.
    Absent,
    /// It is in a device's memory, where a read can have effects.
    DeviceMemory,
    /// It is defined in another module or library.
    External,
    /// It is a library's variable that another file can replace, and nothing leads to the one in use.
    Preemptible,
    /// It moves with the program, and this probe cannot tell where that is loaded; the text says why.
    NoLoadAddress(&'static str),
    /// No symbol that is known to be unique leads to it.
    NoAnchor,
    /// It is in memory that is freed after start-up.
    InitData,
    /// It is a struct, a union or an array that no one fetch can hold.
    Aggregate,
    /// It is a signed bitfield or an upper part of a register, and the kernel's bitfield fetch has no sign.
    SignedBitfield,
    /// A return probe cannot see it.
    AtReturn,
    /// An fprobe can read only the argument registers.
    InFprobe,
    /// The function's result is absent, or not in the register that `$retval` reads.
    NoReturnValue(&'static str),
    /// Its function shares its code with another, and only that one's variables are described.
    Folded,
    /// The site has no DWARF.
    NoDebugInfo,
    /// The debuginfo of the site describes no variables or types; the text says how to get them.
    ThinDebugInfo(&'static str),
    /// The index is of a running kernel, whose BTF does not give it.
    NeedsDwarf(Box<NeedsDwarf>),
    /// No variable of this name is in scope.
    NoSuchVariable {
        /// Names that are close.
        similar: Vec<String>,
    },
    /// The index has no type of the name that a cast gives.
    NoSuchType {
        /// The name, with any `struct`.
        name: Box<str>,
        /// Types that have the same tag.
        similar: Vec<String>,
    },
    /// A struct or a union has no member of this name. [`availability_hint`](crate::availability_hint) gives close ones.
    NoSuchMember(Box<UnknownMember>),
    /// The expression does not fit the types; the text says how.
    Mismatch(String),
    /// The name or the type has several definitions, and nothing picks one.
    Ambiguous(String),
    /// The type is declared and never defined.
    Incomplete(String),
    /// The kernel lacks a form that the fetch needs.
    Lacks(Feature),
    /// The kernel would refuse the fetch.
    Refused(KernelRule),
    /// A bpftrace program cannot record it.
    BeyondBpftrace(BpftraceLimit),
    /// The index has an earlier format, which lacks a fact that would show the value to be right.
    OldIndex,
}

impl Unavailable {
    /// A short name that stays the same from release to release.
    pub fn label(&self) -> &'static str {
        match self {
            Self::OptimizedOut => "optimized-out",
            Self::NotLiveHere { .. } => "not-live-here",
            Self::NotYetStored => "not-yet-stored",
            Self::NotYetDeclared => "not-yet-declared",
            Self::Moved => "moved",
            Self::Sum => "register-plus-constant",
            Self::SymbolAddress => "symbol-address",
            Self::Computed => "computed",
            Self::ImplicitPointer => "implicit-pointer",
            Self::NoAddress => "no-address",
            Self::Split => "split",
            Self::Register => "unreadable-register",
            Self::PerCpu => "per-cpu",
            Self::ThreadLocal => "thread-local",
            Self::UnknownFrame => "unknown-frame",
            Self::BelowStack => "below-stack",
            Self::Undecoded => "undecoded",
            Self::Misplaced => "misplaced",
            Self::Layout => "irregular-layout",
            Self::Absent => "absent",
            Self::DeviceMemory => "device-memory",
            Self::External => "external",
            Self::Preemptible => "preemptible",
            Self::NoLoadAddress(_) => "no-load-address",
            Self::NoAnchor => "no-anchor",
            Self::InitData => "init-data",
            Self::Aggregate => "aggregate",
            Self::SignedBitfield => "signed-bitfield",
            Self::AtReturn => "at-return",
            Self::InFprobe => "in-fprobe",
            Self::NoReturnValue(_) => "no-return-value",
            Self::Folded => "folded",
            Self::NoDebugInfo => "no-debuginfo",
            Self::ThinDebugInfo(_) => "thin-debuginfo",
            Self::NeedsDwarf(_) => "needs-dwarf",
            Self::NoSuchVariable { .. } => "no-such-variable",
            Self::NoSuchType { .. } => "no-such-type",
            Self::Mismatch(_) | Self::NoSuchMember(_) => "type-mismatch",
            Self::Ambiguous(_) => "ambiguous",
            Self::Incomplete(_) => "incomplete-type",
            Self::Lacks(_) => "kernel-lacks",
            Self::Refused(_) => "kernel-refuses",
            Self::BeyondBpftrace(_) => "beyond-bpftrace",
            Self::OldIndex => "old-index",
        }
    }
}

impl Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OptimizedOut => "it is optimized out",
            Self::NotLiveHere { .. } => "it is not live here: no register or memory holds it at this address",
            Self::NotYetStored => "its stack slot is not filled yet",
            Self::NotYetDeclared => "its declaration has not been reached",
            Self::Moved => "the probe had to move to a neighbouring instruction, where it may have another value",
            Self::Sum => "it is a register plus a constant, and the kernel cannot add (its members can still be read)",
            Self::SymbolAddress => "it is the address of a symbol, which moves at run time (its members can still be read)",
            Self::Computed => "it has to be computed, and the kernel does no arithmetic",
            Self::ImplicitPointer => "it points to an object that the compiler gave no address",
            Self::NoAddress => "it is not in memory here, so it has no address",
            Self::Split => "it is split over several places; name one of its members",
            Self::Register => "it is in a floating-point or vector register, which the kernel cannot read",
            Self::PerCpu => "it is a per-CPU variable or behind a __percpu pointer, and no fetch reaches this CPU's copy",
            Self::ThreadLocal => "it is a thread-local variable, which no fetch reaches",
            Self::UnknownFrame => "the call-frame information does not say where its frame is",
            Self::BelowStack => "its slot is below the stack pointer here, where the probe's own trap overwrites it",
            Self::Undecoded => "its location has an operation that probedex does not decode",
            Self::Misplaced => "its location here is of a kind that the compiler is known to get wrong",
            Self::Layout => "no fetch follows its layout: it has a descriptor, bounds set at run time, a virtual base, gaps or reversed bytes",
            Self::Absent => "it never exists here: the enum holds another variant, or the slice has no such element",
            Self::DeviceMemory => "it is behind an __iomem pointer, and a read could disturb the device",
            Self::External => "it is defined in another module or library",
            Self::Preemptible => "the program may use its own copy of it, and the library has no pointer to that; probe the program instead",
            Self::NoAnchor => "no symbol that is known to be unique leads to it",
            Self::InitData => "it is init data, which is freed after start-up",
            Self::Aggregate => "it is too large for one fetch; name a member or an element, or give a type such as :string",
            Self::SignedBitfield => "it is a signed bitfield or an upper part of a register, and the kernel's fetch of some bits has no sign; :u or :x gives its raw bits",
            Self::AtReturn => "it is gone when the function returns",
            Self::InFprobe => "an fprobe can read only arguments that are in registers",
            Self::Folded => "its function was folded into another that has the same code, and the DWARF describes only that one",
            Self::NoDebugInfo => "there is no DWARF for this place; build with -g or install the debug package",
            Self::OldIndex => OLD_INDEX,
            Self::NoReturnValue(text) | Self::NoLoadAddress(text) | Self::ThinDebugInfo(text) => text,
            Self::Mismatch(text) | Self::Ambiguous(text) => text,
            Self::NeedsDwarf(why) => return why.fmt(f),
            Self::BeyondBpftrace(limit) => return limit.fmt(f),
            Self::Refused(rule) => return rule.fmt(f),
            Self::NoSuchVariable { similar } => return write!(f, "no variable of that name is in scope{}", Suggestions(similar)),
            Self::NoSuchType { name, similar } => return write!(f, "no type is called {name}{}", Suggestions(similar)),
            Self::NoSuchMember(unknown) => return write!(f, "{} has no member {}", unknown.spelling, unknown.name),
            Self::Incomplete(name) => return write!(f, "{name} is declared but never defined"),
            Self::Lacks(Feature::DataSymbols) => "this kernel lacks CONFIG_KALLSYMS_ALL, and so cannot look up a module's data",
            Self::Lacks(feature) => return write!(f, "this kernel lacks {}", feature.label()),
        })
    }
}
