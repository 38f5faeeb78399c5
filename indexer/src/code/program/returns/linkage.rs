//! What a file's headers and symbol names show of the uses of its return addresses.

use foldhash::HashSet;
use object::{Object, ObjectSymbol};
use probedex_schema::{Address, AddressRange, ReturnAddress};

use crate::error::{InFile, Result};
use crate::input::dynamic;
use crate::input::elf::Elf;
use crate::input::space::Space;
use crate::input::symbols::Symbols;

/// The parts of the C library and of the compiler's runtime. They unwind only when the program asks.
const QUIET_LIBRARIES: &[&str] = &[
    "libc",
    "libm",
    "libmvec",
    "libpthread",
    "libdl",
    "librt",
    "libutil",
    "libanl",
    "libresolv",
    "libcrypt",
    "libgcc_s",
    "libatomic",
];

/// A program that has or imports one of these puts the return address of every function at risk.
const TELLTALES: &[(ReturnAddress, &[&str])] = &[
    (
        ReturnAddress::Unwound,
        &[
            "__cxa_throw",
            "__cxa_rethrow",
            "__gxx_personality_v0",
            "rust_eh_personality",
            "objc_exception_throw",
        ],
    ),
    // These end a thread by unwinding its stack.
    (ReturnAddress::Unwound, &["pthread_cancel", "pthread_exit", "thrd_exit"]),
    // Go and split stacks move or chain stacks. The kernel also takes a frame that is below the stack
    // pointer for one that `longjmp` has left, and forgets its return address. So a signal handler or a
    // coroutine on a higher stack is fatal.
    (ReturnAddress::Moved, &["runtime.morestack", "runtime.morestack.abi0", "__morestack"]),
    (ReturnAddress::Moved, &["makecontext", "swapcontext", "setcontext", "sigaltstack"]),
    // Backtraces, the hooks of `-pg`, the sanitizers, and OCaml's collector read callers' return addresses.
    (ReturnAddress::Read, &["backtrace", "unw_backtrace", "mcount", "_mcount", "__fentry__"]),
    (ReturnAddress::Read, &["__sanitizer_print_stack_trace", "caml_start_program"]),
];

/// The same, but every static glibc program has these. There they count only if something calls them.
const ALWAYS_LINKED: &[(ReturnAddress, &[&str])] = &[
    (ReturnAddress::Unwound, &["_Unwind_RaiseException", "_Unwind_ForcedUnwind", "_Unwind_Backtrace"]),
    (ReturnAddress::ForeignCode, &["dlopen", "dlmopen"]),
];

/// These keep their return address to come back to it again, or look their caller up by it.
const READERS: &[&str] = &[
    "setjmp",
    "_setjmp",
    "sigsetjmp",
    "__sigsetjmp",
    "getcontext",
    "vfork",
    "__vfork",
    "dlsym",
    "dlvsym",
    "dl_iterate_phdr",
];

pub(super) struct Linkage {
    /// What rules out return probes on all the functions.
    pub(super) hazard: Option<ReturnAddress>,
    /// The functions in the file that are such a hazard once they are called.
    pub(super) watched: Vec<(Address, ReturnAddress)>,
    pub(super) has_all_symbols: bool,
    /// Where the kernel starts the program.
    pub(super) entry: Address,
    /// The stubs that lead to other files, and to the implementations of indirect functions.
    pub(super) stubs: Vec<AddressRange>,
    /// Whether a stub can lead to a function that reads its return address.
    pub(super) imports_reader: bool,
}

impl Linkage {
    pub(super) fn read(elf: &Elf, debug: Option<&Elf>, space: &Space, symbols: &Symbols) -> Result<Self> {
        let file = elf.file()?;
        let undefined = file.dynamic_symbols().filter(|symbol| symbol.is_undefined());
        let imports: HashSet<&str> = undefined.filter_map(|symbol| symbol.name().ok()).collect();
        let has_all_symbols = [Some(elf), debug].iter().flatten().any(|elf| elf.section(".symtab").is_some());
        let libraries = file.import_libraries().and_then(Iterator::collect::<object::Result<Vec<_>>>);
        let libraries = libraries.in_file(&elf.path)?;

        let is_imported = |name: &&str| imports.contains(name);
        let is_linked = |name: &&str| is_imported(name) || symbols.named(name).is_some();
        let hazard = if !dynamic::is_executable(&file).in_file(&elf.path)? {
            Some(ReturnAddress::InLibrary)
        } else if let Some(hazard) =
            first_hazard(TELLTALES, is_linked).or(first_hazard(ALWAYS_LINKED, is_imported))
        {
            Some(hazard)
        } else if !libraries.iter().all(|library| is_quiet_library(library.name())) {
            Some(ReturnAddress::ForeignCode)
        } else if !has_all_symbols {
            Some(ReturnAddress::Unknown)
        } else {
            None
        };

        let mut watched = Vec::new();
        for &(hazard, names) in ALWAYS_LINKED {
            watched.extend(names.iter().filter_map(|name| Some((symbols.named(name)?.address, hazard))));
        }
        let stubs = elf.sections.iter().filter(|section| section.has_stubs());
        Ok(Self {
            hazard,
            watched,
            has_all_symbols,
            entry: space.address(file.entry()),
            stubs: stubs.map(|section| space.range_of(section)).collect(),
            imports_reader: READERS.iter().any(is_imported),
        })
    }
}

fn first_hazard(
    table: &[(ReturnAddress, &[&str])],
    is_used: impl Fn(&&str) -> bool,
) -> Option<ReturnAddress> {
    table.iter().find(|(_, names)| names.iter().any(&is_used)).map(|&(hazard, _)| hazard)
}

/// `name` is as `DT_NEEDED` gives it, such as `libm.so.6` or `libc.musl-x86_64.so.1`.
fn is_quiet_library(name: &[u8]) -> bool {
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or_default();
    stem.starts_with(b"ld-linux") || QUIET_LIBRARIES.iter().any(|quiet| quiet.as_bytes() == stem)
}

/// Whether the function called `name` is known to keep or look at its return address.
pub(super) fn is_reader(name: &str) -> bool {
    READERS.contains(&name)
}

/// Whether `name` is one of the routines of libgcc and glibc that restore a stack or start an unwinding for
/// others. Every static program has them, and they run only for one of the functions that are listed above.
/// `longjmp` stays on its stack, and the kernel copes with that.
pub(super) fn is_runtime_plumbing(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    ["Unwind_", "pthread_unwind", "longjmp", "dl_runtime_"].iter().any(|prefix| name.starts_with(prefix))
}
