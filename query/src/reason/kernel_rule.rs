//! The rules of the kernel that an argument can break. The tracefs back end checks them, and supplies the limits.

/// Why the kernel would refuse a fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum KernelRule {
    #[error("an fprobe has no registers; use $argN")]
    FprobeRegister,
    #[error("the kernel has no register of that name on this architecture")]
    UnknownRegister,
    #[error("$argN is for the kernel only")]
    ArgumentInProgram,
    #[error("that argument would be past the end of a kernel stack")]
    ArgumentPastStack,
    #[error("on this architecture $argN reads only arguments that are in registers; name the parameter")]
    ArgumentOnStack,
    #[error("$argN needs the entry of a function")]
    ArgumentAwayFromEntry,
    #[error("$argN needs a module that is loaded")]
    ArgumentInUnloadedModule,
    #[error("that word is past the end of a kernel stack")]
    WordPastStack,
    #[error("@+OFFSET is for programs only")]
    FileOffsetInKernel,
    #[error("@SYMBOL is for the kernel only; name the variable without the @")]
    SymbolInProgram,
    #[error("the constant does not fit the kernel's word")]
    ConstantTooWide,
    #[error("the kernel has no symbol of that name")]
    UnknownSymbol,
    #[error("kernels leave such symbols out of kallsyms, where @SYMBOL is looked up")]
    UnlistedSymbol,
    #[error("text takes the type :string and no dereference")]
    TextAsOtherType,
    #[error("an fprobe takes $retval only from a function that is known to return a value")]
    FprobeVoidResult,
    #[error("a string or an array needs a memory fetch, such as +0(%di)")]
    SequenceWithoutRead,
    #[error("a string or an array has to be in memory, and this one is not")]
    SequenceNotInMemory,
    #[error("the kernel reads no array of numbers from user memory")]
    UserArray,
    #[error("it takes more dereferences than the kernel allows")]
    TooManyReads,
    #[error("that type is for the kernel only")]
    KernelTypeInProgram,
    #[error("that type cannot be an array")]
    TypeAsArray,
    #[error(":symstr needs a register, an argument or kernel memory")]
    IndirectSymbolString,
    #[error("$current is for the kernel only")]
    CurrentInProgram,
    #[error("the kernel's this_cpu_ptr() cannot take a pointer that a global variable holds")]
    PerCpuPointerInGlobal,
    #[error("an offset is past the kernel's {limit} bits")]
    OffsetTooWide { limit: usize },
    #[error("the index leads past the {limit} bits of the kernel's offsets")]
    SubscriptTooWide { limit: usize },
    #[error("its fetch is longer than the {limit} characters that the kernel takes")]
    FetchTooLong { limit: usize },
    #[error("a probe may have at most {limit} arguments")]
    TooManyArguments { limit: usize },
    #[error("a probe may have at most {limit} bytes of arguments")]
    RecordTooLarge { limit: usize },
    #[error("a probe may have at most {limit} bytes in its line")]
    LineTooLong { limit: usize },
    #[error("it takes more than the {limit} dereferences that Linux 7.3 and later allow")]
    NestedTooDeep { limit: usize },
}
