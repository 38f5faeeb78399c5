//! Why the kernel will not put a probe at a place.

coded_enum! {
    /// Why a place cannot be probed.
    pub enum Refusal {
        /// Not in the text that the kernel probes.
        OutsideText = 0 => "outside-text",
        /// In code that is freed after start-up. Nothing else stands in the way.
        InitText = 1 => "init-text",
        /// On the kprobe blacklist, itself or as a clone of a listed function.
        Blacklist = 2 => "blacklist",
        /// In `.kprobes.text`.
        KprobesText = 3 => "kprobes-text",
        /// In `.noinstr.text`.
        Noinstr = 4 => "noinstr",
        /// In exception entry code.
        EntryText = 5 => "entry-text",
        /// In a function that has no ftrace site.
        Notrace = 6 => "notrace",
        /// On a static branch.
        JumpLabel = 7 => "jump-label",
        /// On a static call.
        StaticCall = 8 => "static-call",
        /// On the trap of a `BUG` or `WARN`.
        BugTrap = 9 => "bug-trap",
        /// In the padding or the data between functions.
        Padding = 10 => "padding",
        /// On an ftrace site, where kprobes cannot use ftrace.
        FtraceSite = 11 => "ftrace-site",
        /// In code that is rewritten at boot.
        Alternative = 12 => "alternative",
        /// On an instruction that the kernel can neither step nor emulate.
        Instruction = 13 => "instruction",
        /// Not at the start of an instruction.
        InsideInstruction = 14 => "inside-instruction",
        /// On an instruction with an exception fixup.
        ExceptionTable = 15 => "exception-table",
        /// Between a load-exclusive and its store-exclusive.
        ExclusiveSequence = 16 => "exclusive-sequence",
        /// In hypervisor or identity-mapped text.
        HypervisorText = 17 => "hypervisor-text",
        /// The indexed file has no bytes for this code.
        NoCode = 18 => "no-code",
        /// An inlined copy whose entry lies outside the function that holds it.
        OutsideFunction = 19 => "outside-function",
        /// In a weak function that another definition replaces.
        Overridden = 20 => "overridden",
        /// On an instruction that some kernel takes a probe on, and then runs wrongly.
        Misrun = 21 => "misrun",
        /// Just before the target of a jump that the kernel overlooks when it optimizes a probe.
        BeforeJumpTarget = 22 => "before-jump-target",
        /// In a program's restartable sequence.
        RestartableSequence = 23 => "restartable-sequence",
        /// The index has format 1, which cannot rule out `Misrun`, `BeforeJumpTarget` or
        /// `RestartableSequence`. This is never stored.
        OldIndex = 24 => "old-index",
        /// In the last function of an x86 module, past whose end the kernel would read.
        EndOfModule = 25 => "end-of-module",
        /// An inlined copy in Go that may run even if the source does not make the call.
        Speculated = 26 => "speculated",
    }
}

impl Refusal {
    /// Whether the index may name a [`StandIn`](crate::StandIn) for such a place.
    pub fn allows_stand_in(self) -> bool {
        matches!(self, Self::Misrun | Self::BeforeJumpTarget)
    }

    /// The reason, as the end of a sentence about a place.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::OutsideText => "it is outside the text that the kernel lets kprobes into",
            Self::InitText => "it is init code, which is freed after start-up",
            Self::Blacklist => "it is on the kprobe blacklist",
            Self::KprobesText => "it is in the code that kprobes themselves run",
            Self::Noinstr => "it is in noinstr text",
            Self::EntryText => "it is in exception entry text",
            Self::Notrace => "it is in a notrace function, which has no ftrace site",
            Self::JumpLabel => "it is a jump label, which the kernel patches",
            Self::StaticCall => "it is a static call, which the kernel patches",
            Self::BugTrap => "it is the trap of a BUG or WARN",
            Self::Padding => "it is padding or data between functions",
            Self::FtraceSite => "it is an ftrace site, which this kernel does not share with kprobes",
            Self::Alternative => "it is in code that the kernel rewrites at boot to suit the CPU",
            Self::Instruction => "the kernel cannot step or emulate the instruction there",
            Self::InsideInstruction => "it is not the start of an instruction",
            Self::ExceptionTable => "the instruction there has an exception fixup",
            Self::ExclusiveSequence => "it is between a load-exclusive and its store-exclusive",
            Self::HypervisorText => "it is in hypervisor or identity-mapped text",
            Self::NoCode => "the indexed file holds debuginfo only; index the binary, which has the code",
            Self::OutsideFunction => "the compiler left no code for this copy",
            Self::Overridden => "it is in a weak function that another definition replaces",
            Self::Speculated => {
                "the compiler may run this inlined call ahead of its condition, so a probe could fire without a call; -gcflags=all=-l keeps every call"
            }
            Self::EndOfModule => {
                "it is in the last function of its module, where the kernel would read past the end and crash"
            }
            Self::Misrun => "some kernels take a probe on the instruction there, and then run it wrongly",
            Self::BeforeJumpTarget => {
                "the kernel would optimize a probe there into a jump that overwrites another jump's target"
            }
            Self::RestartableSequence => "it is in a restartable sequence, which a probe would break",
            Self::OldIndex => "the index is too old to show that a probe there is safe",
        }
    }
}
