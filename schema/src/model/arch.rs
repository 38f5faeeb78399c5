//! What probedex knows of each architecture's registers and calling convention.

/// A register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u16);

coded_enum! {
    /// A supported architecture.
    pub enum Arch {
        /// 64-bit x86.
        X86_64 = 0 => "x86-64",
        /// 64-bit Arm.
        Arm64 = 1 => "arm64",
        /// 32-bit x86.
        I386 = 2 => "i386",
        /// 32-bit Arm.
        Arm = 3 => "arm",
        /// 64-bit RISC-V.
        Riscv64 = 4 => "riscv64",
        /// 64-bit little-endian POWER.
        Ppc64le = 5 => "ppc64le",
        /// 64-bit IBM Z.
        S390x = 6 => "s390x",
    }
}

/// The facts of one architecture.
#[derive(Debug)]
pub struct ArchFacts {
    /// Bytes in a pointer.
    pub word_size: u8,
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
    /// Every instruction starts at a multiple of this.
    pub instruction_alignment: u8,
    /// The stack pointer.
    pub stack_pointer: Register,
    /// The frame pointer, in a function that has one.
    pub frame_pointer: Register,
    /// At a function's entry, the caller has written nothing below this offset from the stack pointer.
    pub first_stack_argument: i64,
    /// The registers that the kernel's `$arg1`, `$arg2`… read.
    pub argument_registers: &'static [u16],
    /// The fetch of the register that holds an integer result, which is the one that `$retval` reads.
    pub result_register: &'static str,
    /// The fetch that reads the program counter, if the kernel has one.
    pub program_counter: Option<&'static str>,
    /// The registers that the kernel can read and that hold no variables.
    other_registers: &'static [&'static str],
    /// The fetch for each DWARF register number, or "" where the kernel has none.
    fetches: &'static [&'static str],
}

impl ArchFacts {
    /// Whether the kernel takes `fetch`, such as `%di`, as a register.
    pub fn has_register(&self, fetch: &str) -> bool {
        self.fetches.contains(&fetch) || self.other_registers.contains(&fetch)
    }

    /// The register that `fetch`, such as `%di`, reads, if it can hold a variable.
    pub fn register(&self, fetch: &str) -> Option<Register> {
        let number = self.fetches.iter().position(|&other| other == fetch && !other.is_empty())?;
        Some(Register(number as u16))
    }

    /// The fetch that reads `register`, if the kernel has one.
    pub fn fetch(&self, register: Register) -> Option<&'static str> {
        self.fetches.get(usize::from(register.0)).copied().filter(|fetch| !fetch.is_empty())
    }
}

impl Arch {
    /// This architecture's facts.
    pub fn facts(self) -> &'static ArchFacts {
        match self {
            Self::X86_64 => &X86_64,
            Self::Arm64 => &ARM64,
            Self::I386 => &I386,
            Self::Arm => &ARM,
            Self::Riscv64 => &RISCV64,
            Self::Ppc64le => &PPC64LE,
            Self::S390x => &S390X,
        }
    }
}

const X86_64: ArchFacts = ArchFacts {
    word_size: 8,
    big_endian: false,
    instruction_alignment: 1,
    stack_pointer: Register(7),
    frame_pointer: Register(6),
    first_stack_argument: 8,
    argument_registers: &[5, 4, 1, 2, 8, 9],
    result_register: "%ax",
    program_counter: Some("%ip"),
    other_registers: &["%ip", "%flags", "%cs", "%ss", "%orig_ax"],
    fetches: &[
        "%ax", "%dx", "%cx", "%bx", "%si", "%di", "%bp", "%sp", "%r8", "%r9", "%r10", "%r11", "%r12", "%r13",
        "%r14", "%r15",
    ],
};

const ARM64: ArchFacts = ArchFacts {
    word_size: 8,
    big_endian: false,
    instruction_alignment: 4,
    stack_pointer: Register(31),
    frame_pointer: Register(29),
    first_stack_argument: 0,
    argument_registers: &[0, 1, 2, 3, 4, 5, 6, 7],
    result_register: "%x0",
    program_counter: Some("%pc"),
    other_registers: &["%lr", "%pc", "%pstate"],
    fetches: &[
        "%x0", "%x1", "%x2", "%x3", "%x4", "%x5", "%x6", "%x7", "%x8", "%x9", "%x10", "%x11", "%x12", "%x13",
        "%x14", "%x15", "%x16", "%x17", "%x18", "%x19", "%x20", "%x21", "%x22", "%x23", "%x24", "%x25",
        "%x26", "%x27", "%x28", "%x29", "%x30", "%sp",
    ],
};

const I386: ArchFacts = ArchFacts {
    word_size: 4,
    big_endian: false,
    instruction_alignment: 1,
    stack_pointer: Register(4),
    frame_pointer: Register(5),
    first_stack_argument: 4,
    argument_registers: &[0, 2, 1],
    result_register: "%ax",
    program_counter: Some("%ip"),
    other_registers: &["%sp", "%ip", "%flags", "%cs", "%ss", "%ds", "%es", "%fs", "%gs", "%orig_ax"],
    // A trap from kernel mode saves no stack pointer, and `$stack` makes up for that.
    fetches: &["%ax", "%cx", "%dx", "%bx", "$stack", "%bp", "%si", "%di"],
};

const ARM: ArchFacts = ArchFacts {
    word_size: 4,
    big_endian: false,
    instruction_alignment: 2,
    stack_pointer: Register(13),
    frame_pointer: Register(11),
    first_stack_argument: 0,
    argument_registers: &[0, 1, 2, 3],
    result_register: "%r0",
    program_counter: Some("%pc"),
    other_registers: &["%cpsr", "%ORIG_r0"],
    fetches: &[
        "%r0", "%r1", "%r2", "%r3", "%r4", "%r5", "%r6", "%r7", "%r8", "%r9", "%r10", "%fp", "%ip", "%sp",
        "%lr", "%pc",
    ],
};

const RISCV64: ArchFacts = ArchFacts {
    word_size: 8,
    big_endian: false,
    instruction_alignment: 2,
    stack_pointer: Register(2),
    frame_pointer: Register(8),
    first_stack_argument: 0,
    argument_registers: &[10, 11, 12, 13, 14, 15, 16, 17],
    result_register: "%a0",
    program_counter: Some("%epc"),
    other_registers: &["%epc", "%status", "%badaddr", "%cause", "%orig_a0"],
    fetches: &[
        "", "%ra", "%sp", "%gp", "%tp", "%t0", "%t1", "%t2", "%s0", "%s1", "%a0", "%a1", "%a2", "%a3", "%a4",
        "%a5", "%a6", "%a7", "%s2", "%s3", "%s4", "%s5", "%s6", "%s7", "%s8", "%s9", "%s10", "%s11", "%t3",
        "%t4", "%t5", "%t6",
    ],
};

const PPC64LE: ArchFacts = ArchFacts {
    word_size: 8,
    big_endian: false,
    instruction_alignment: 4,
    stack_pointer: Register(1),
    frame_pointer: Register(31),
    // The first eight doublewords of the parameter save area are the callee's to fill.
    first_stack_argument: 96,
    argument_registers: &[3, 4, 5, 6, 7, 8, 9, 10],
    result_register: "%gpr3",
    program_counter: Some("%nip"),
    other_registers: &["%msr", "%xer", "%link", "%ctr", "%nip", "%ccr", "%softe", "%trap", "%dar", "%dsisr"],
    fetches: &[
        "%gpr0", "%gpr1", "%gpr2", "%gpr3", "%gpr4", "%gpr5", "%gpr6", "%gpr7", "%gpr8", "%gpr9", "%gpr10",
        "%gpr11", "%gpr12", "%gpr13", "%gpr14", "%gpr15", "%gpr16", "%gpr17", "%gpr18", "%gpr19", "%gpr20",
        "%gpr21", "%gpr22", "%gpr23", "%gpr24", "%gpr25", "%gpr26", "%gpr27", "%gpr28", "%gpr29", "%gpr30",
        "%gpr31",
    ],
};

const S390X: ArchFacts = ArchFacts {
    word_size: 8,
    big_endian: true,
    instruction_alignment: 2,
    stack_pointer: Register(15),
    frame_pointer: Register(11),
    // The register save area comes first, and the callee fills it.
    first_stack_argument: 160,
    argument_registers: &[2, 3, 4, 5, 6],
    result_register: "%r2",
    program_counter: None,
    other_registers: &[],
    fetches: &[
        "%r0", "%r1", "%r2", "%r3", "%r4", "%r5", "%r6", "%r7", "%r8", "%r9", "%r10", "%r11", "%r12", "%r13",
        "%r14", "%r15",
    ],
};
