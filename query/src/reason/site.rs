//! Why a site is left out.

use std::fmt::{self, Display};

use probedex_schema::{Feature, Refusal, ReturnAddress};

use super::bpftrace_limit::Unattachable;

pub(super) const OLD_INDEX: &str =
    "an earlier probedex wrote this index, and it lacks the facts to vouch for this; index the binary again";

/// Why a site gets no probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SiteReason {
    /// The kernel would refuse the place.
    Refused(Refusal),
    /// It continues a call whose start is another site, so nothing is lost.
    Continuation,
    /// It only leads to another site of the function, so nothing is lost.
    Wrapper,
    /// Its function shares its code with that of another site, whose probe counts the calls of both.
    Folded,
    /// An inlined copy has no return of its own, and no ftrace site.
    Inlined,
    /// A return probe or an fprobe needs a function's entry.
    NotAnEntry,
    /// A return probe on this kernel function is refused, or can crash the kernel.
    NoReturnProbe,
    /// The function has no return and no tail call, so nothing is lost.
    NeverReturns,
    /// The function leaves here by a jump to another, which no probe on a return instruction sees.
    /// The value says whether a return probe, which would see it, is safe.
    TailCall(ReturnAddress),
    /// The instruction returns only on a condition, and a probe on it would fire either way.
    ConditionalReturn,
    /// Another function jumps into the middle of this one, and returns by the same instruction.
    SharedReturn,
    /// Some of the function's code could not be decoded, so its return instructions are not known.
    UnknownReturns,
    /// An earlier site gives the very same line, which the kernel takes only once.
    Duplicate,
    /// No symbol that the kernel can look up leads to it.
    NoAnchor,
    /// It is the resolver of an indirect function whose implementations are unknown.
    Resolver,
    /// A loop leads back to the function's first instruction.
    StartsWithLoop,
    /// It is an inlined copy from Go or LLVM, and no instruction of it runs once for each call.
    NoSingleStart,
    /// It stands for the inlined calls of a Go function that have left no instruction, on some path or on all.
    VanishedCalls,
    /// It is an inlined copy of a function that has the right name, and whose namespace or class is unknown.
    UnknownScope,
    /// Paths on which its line has run already, or does not run, come to its instruction too.
    SharedAddress,
    /// Its line may also run on a path where nothing marks it. The probes elsewhere miss those executions.
    UnseenExecutions,
    /// Its line is in a range, and has other sites that keep its hits from being exact.
    InexactLine,
    /// Its line matches a pattern, and left no instruction that runs just when the line does.
    NoInstruction,
    /// For `%call`: the function is inlined here, so no instruction calls it.
    InlinedCall,
    /// For `%call`: the instruction calls only on a condition, and a probe on it would fire either way.
    ConditionalCall,
    /// For `%call`: the kernel may replace the instruction with another.
    PatchedCall,
    /// For `%call`: the function can also be called through a pointer.
    AddressTaken,
    /// The same, on an architecture where the index cannot tell.
    AddressMayBeTaken,
    /// For `%call`: other files call the function too, or can.
    CalledElsewhere,
    /// The kernel lacks a form that the probe needs.
    Lacks(Feature),
    /// bpftrace cannot put a probe there.
    NoAttachPoint(Unattachable),
    /// The action of a bpftrace program uses a value that the site lacks.
    ActionLacksValue,
    /// The index has an earlier format, which lacks a fact that would show the probe to be safe and right.
    OldIndex,
}

impl SiteReason {
    /// A short name that stays the same from release to release.
    pub fn label(self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.label(),
            Self::Continuation => "continuation",
            Self::Wrapper => "wrapper",
            Self::Folded => "folded",
            Self::Inlined => "inlined",
            Self::NotAnEntry => "not-an-entry",
            Self::NoReturnProbe => "no-return-probe",
            Self::NeverReturns => "never-returns",
            Self::TailCall(_) => "tail-call",
            Self::ConditionalReturn => "conditional-return",
            Self::SharedReturn => "shared-return",
            Self::UnknownReturns => "unknown-returns",
            Self::Duplicate => "duplicate",
            Self::NoAnchor => "no-anchor",
            Self::Resolver => "ifunc",
            Self::StartsWithLoop => "starts-with-loop",
            Self::NoSingleStart => "no-single-start",
            Self::VanishedCalls => "vanished-calls",
            Self::UnknownScope => "thin-debuginfo",
            Self::SharedAddress => "shared-address",
            Self::UnseenExecutions => "unseen-executions",
            Self::InexactLine => "inexact-line",
            Self::NoInstruction => "no-instruction",
            Self::InlinedCall => "inlined-call",
            Self::ConditionalCall => "conditional-call",
            Self::PatchedCall => "patched-call",
            Self::AddressTaken | Self::AddressMayBeTaken => "address-taken",
            Self::CalledElsewhere => "called-elsewhere",
            Self::Lacks(_) => "kernel-lacks",
            Self::NoAttachPoint(_) => "no-attach-point",
            Self::ActionLacksValue => "action-lacks-value",
            Self::OldIndex => "old-index",
        }
    }

    /// Whether the site is no place of its own, but stands for the calls of its function that no probe sees.
    pub fn is_of_unseen_calls(self) -> bool {
        matches!(
            self,
            Self::AddressTaken | Self::AddressMayBeTaken | Self::CalledElsewhere | Self::VanishedCalls
        )
    }

    /// Whether leaving the site out loses calls.
    pub fn loses_calls(self) -> bool {
        !matches!(self, Self::Continuation | Self::Wrapper | Self::Folded | Self::NeverReturns)
    }
}

impl Display for SiteReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refused(refusal) => refusal.explanation(),
            Self::Continuation => "it continues a call that is counted where it starts",
            Self::Wrapper => "it only leads to other code of the function, where the call is counted",
            Self::Folded => "it is the same code as another site, which counts its calls too",
            Self::Inlined => "it is an inlined copy, which has no entry or return of its own",
            Self::NotAnEntry => "it is not the entry of a function",
            Self::NoReturnProbe => {
                "it switches stacks or does not come back as a function does, so a return probe could crash the kernel"
            }
            Self::NeverReturns => "it never returns",
            Self::TailCall(ReturnAddress::Replaceable) => {
                "the function ends here by a tail call; only an r: probe sees that return, and this event needs the return instructions, to read a global or for another of its functions"
            }
            Self::TailCall(hazard) => {
                let why = hazard.explanation();
                return write!(
                    f,
                    "the function ends here by a tail call; only an r: probe sees that return, and one is not safe, since {why}"
                );
            }
            Self::ConditionalReturn => "the instruction returns only on a condition, and a probe on it would fire either way",
            Self::SharedReturn => {
                "another function jumps into the middle of this one, so a probe on this return would record its calls too"
            }
            Self::UnknownReturns => "its return instructions cannot be told, and an r: probe cannot be shown to be safe",
            Self::NoAttachPoint(why) => return why.fmt(f),
            Self::ActionLacksValue => "the action uses a variable that cannot be read there",
            Self::Duplicate => "another site has the same address and arguments",
            Self::NoAnchor => "no symbol with a unique name leads to it",
            Self::Resolver => "it is an indirect function (IFUNC), and only its resolver is known",
            Self::NoSingleStart => "no instruction of this inlined copy runs once for each call; -fno-inline, or -gcflags=all=-l in Go, keeps every call",
            Self::VanishedCalls => {
                "Go can inline a call so that no instruction of it is left, and the probes miss such a call; -gcflags=all=-l keeps every call"
            }
            Self::UnknownScope => {
                "the DWARF does not say which namespace or class this inlined function is in; its name alone probes it, or build with -g"
            }
            Self::StartsWithLoop => {
                "its first instruction is the head of a loop, so a probe would fire on every round; FUNC+0 probes it all the same"
            }
            Self::SharedAddress => {
                "a probe there could fire when the line does not run, since the optimiser has given it code that other paths share; FUNC+OFFSET probes the instruction all the same"
            }
            Self::UnseenExecutions => {
                "the optimiser may have left the line no instruction on a path through there, so its probes can miss executions"
            }
            Self::InexactLine => "its line's probes could miss executions, and a range has only exact lines; FUNC:N probes it all the same",
            Self::NoInstruction => "the compiler left no instruction that runs just when the line does",
            Self::InlinedCall => "it is an inlined copy, which no instruction calls; a probe on the function itself sees it",
            Self::ConditionalCall => "the instruction calls only on a condition, and a probe on it would fire either way",
            Self::PatchedCall => "the kernel may replace the call with another instruction",
            Self::AddressTaken => "its address is taken, so calls through a pointer may be missed",
            Self::AddressMayBeTaken => {
                "the index cannot tell on this architecture whether its address is taken, so calls through a pointer may be missed"
            }
            Self::CalledElsewhere => "it is exported, and its calls from other modules or programs are missed",
            Self::OldIndex => OLD_INDEX,
            Self::Lacks(feature) => return write!(f, "this kernel lacks {}", feature.label()),
        })
    }
}
