//! A made-up running kernel: the files that it would show in `/proc` and `/sys`.

use std::path::Path;

/// The codes of BTF's kinds, from `include/uapi/linux/btf.h`.
#[allow(missing_docs)]
pub mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const CONST: u32 = 10;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const TYPE_TAG: u32 = 18;
}
use kind::*;

/// BTF that is being written.
#[derive(Clone, Default)]
pub struct Btf {
    words: Vec<u32>,
    strings: Vec<u8>,
    last_id: u32,
    first_string: u32,
    /// The table of the sizes of each kind, which newer BTF has.
    pub layouts: Vec<u8>,
}

impl Btf {
    /// An empty one for a module of this kernel.
    pub fn split(&self) -> Self {
        Self { last_id: self.last_id, first_string: self.strings.len() as u32, ..Self::default() }
    }

    /// The id that the next entry gets.
    pub fn next_id(&self) -> u32 {
        self.last_id + 1
    }

    fn string(&mut self, text: &str) -> u32 {
        if self.strings.is_empty() {
            self.strings.push(0);
        }
        let offset = self.first_string + self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        offset
    }

    /// Adds an entry that has `fixed` words after its first three, and then `items`. It returns its id.
    pub fn add(
        &mut self,
        kind: u32,
        name: &str,
        size_or_type: u32,
        fixed: &[u32],
        items: &[(&str, &[u32])],
    ) -> u32 {
        // The flag makes the offset of a member hold the width of a bitfield too.
        let info = u32::from(kind == STRUCT) << 31 | kind << 24 | items.len() as u32;
        let name = self.string(name);
        self.words.extend([name, info, size_or_type].iter().chain(fixed));
        for (name, words) in items {
            let name = self.string(name);
            self.words.extend([name].iter().chain(*words));
        }
        self.last_id += 1;
        self.last_id
    }

    /// Adds a function and its prototype.
    pub fn function(&mut self, returns: u32, name: &str, parameters: &[(&str, u32)]) {
        let items: Vec<_> = parameters.iter().map(|(name, id)| (*name, std::slice::from_ref(id))).collect();
        let prototype = self.add(FUNC_PROTO, "", returns, &[], &items);
        self.add(FUNC, name, prototype, &[], &[]);
    }

    /// The file.
    pub fn bytes(&self) -> Vec<u8> {
        let (types, strings, layouts) =
            (self.words.len() as u32 * 4, self.strings.len() as u32, self.layouts.len() as u32);
        let header = [0x1_eb9f, 32, 0, types, types, strings, types + strings, layouts];
        let words = header.iter().chain(&self.words).flat_map(|word| word.to_le_bytes());
        words.chain(self.strings.iter().chain(&self.layouts).copied()).collect()
    }
}

/// The id of `int` in [`toy_btf`].
pub const INTEGER: u32 = 1;
/// The id of `struct file *` there.
pub const FILE_POINTER: u32 = 2;

/// The BTF of the kernel that [`write_machine`] describes.
pub fn toy_btf() -> Btf {
    let mut btf = Btf::default();
    let int = btf.add(INT, "int", 4, &[1 << 24 | 32], &[]);
    let file_pointer = btf.add(PTR, "", btf.next_id() + 1, &[], &[]);
    let (inode_pointer, long) = (btf.next_id() + 1, btf.next_id() + 3);
    btf.add(STRUCT, "file", 24, &[], &[("f_mode", &[int, 0]), ("f_inode", &[inode_pointer, 128])]);
    btf.add(PTR, "", btf.next_id() + 1, &[], &[]);
    btf.add(FWD, "inode", 0, &[], &[]);
    btf.add(INT, "long unsigned int", 8, &[64], &[]);
    let size_t = btf.add(TYPEDEF, "size_t", long, &[], &[]);
    let state = btf.add(ENUM, "state", 4, &[], &[("CLEAN", &[0]), ("DIRTY", &[7])]);
    let counts = btf.add(ARRAY, "", 0, &[int, int, 4], &[]);
    let members: [(&str, &[u32]); 4] = [
        ("i_ino", &[long, 64]),
        ("dirty", &[long, 3 << 24 | 130]),
        ("state", &[state, 192]),
        ("counts", &[counts, 224]),
    ];
    btf.add(STRUCT, "inode", 48, &[], &members);
    let constant = btf.add(CONST, "", int, &[], &[]);
    let per_cpu = btf.add(TYPE_TAG, "percpu", constant, &[], &[]);
    let per_cpu = btf.add(PTR, "", per_cpu, &[], &[]);
    let wide = btf.add(INT, "__int128", 16, &[128], &[]);
    let one_word = btf.add(STRUCT, "id", 4, &[], &[("value", &[int, 0])]);
    let two_words = btf.add(STRUCT, "pair", 16, &[], &[("low", &[long, 0]), ("high", &[long, 64])]);
    let large = btf.add(STRUCT, "large", 24, &[], &[("first", &[long, 0]), ("last", &[long, 128])]);

    btf.function(int, "vfs_write", &[("file", file_pointer), ("count", size_t), ("hits", per_cpu)]);
    btf.function(0, "vfs_read", &[("file", file_pointer), ("", 0)]);
    btf.function(int, "by_value", &[("id", one_word), ("pair", two_words), ("large", large), ("after", int)]);
    btf.function(large, "returns_large", &[("first", int)]);
    btf.function(int, "takes_wide", &[("before", int), ("wide", wide), ("after", int)]);
    let longs = ["a", "b", "c", "d", "e"].map(|name| (name, long));
    btf.function(
        int,
        "many",
        &[&longs[..], &[("pair", two_words), ("f", long), ("g", long), ("h", long)]].concat(),
    );
    for name in ["show", "helper", "cloned", "banned", "untraced"] {
        btf.function(int, name, &[("value", int)]);
    }
    btf
}

/// In address order, each with its letter in kallsyms.
const FUNCTIONS: &str = "T:vfs_write T:vfs_read T:by_value T:returns_large T:takes_wide T:many t:show t:helper \
                         t:cloned.isra.0 t:show T:banned T:untraced";

/// Writes the file `name` under `root`.
pub fn put(root: &Path, name: &str, contents: impl AsRef<[u8]>) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("the folder is writable");
    std::fs::write(path, contents).expect("the folder is writable");
}

/// Writes all the files but the BTF under `root`. KASLR has moved the x86-64 kernel by `slide`, and it has loaded
/// the module `veth`.
pub fn write_machine(root: &Path, slide: u64) {
    let (text, module) = (0xffff_ffff_8100_0000 + slide, 0xffff_ffff_c000_0000 + slide);
    let (mut symbols, mut traceable) =
        (format!("{text:x} T _stext\n{text:x} T entry_SYSCALL_64\n"), String::new());
    for (address, function) in (text + 0x100..).step_by(0x100).zip(FUNCTIONS.split_whitespace()) {
        let name = &function[2..];
        symbols += &format!("{address:x} {} {name}\n", &function[..1]);
        if name == "banned" {
            put(
                root,
                "sys/kernel/debug/kprobes/blacklist",
                format!("{address:#x}-{:#x}\t{name}\n", address + 0x100),
            );
        }
        if name != "untraced" {
            traceable += &format!("{name}\n");
        }
    }
    for (offset, symbol) in
        [(0x2000, "T _etext"), (0x3000, "D init_task"), (0x4000, "D jiffies"), (0x4008, "d _kbl_addr_banned")]
    {
        symbols += &format!("{:x} {symbol}\n", text + offset);
    }
    symbols += &format!(
        "{:x} t veth_xmit\t[veth]\n{:x} d veth_count\t[veth]\n",
        module + 0x10,
        module + 0x2000 + slide
    );
    put(root, "proc/kallsyms", symbols);
    put(root, "proc/modules", format!("veth 8192 0 - Live {module:#x}\n"));
    put(root, "proc/version", "Linux version 6.12.0-1-amd64 (debian-kernel@lists.debian.org) (gcc-12) #1\n");
    put(root, "sys/kernel/notes", [&[4, 0, 0, 0, 4, 0, 0, 0, 3, 0, 0, 0][..], b"GNU\0", &[0xab; 4]].concat());
    put(root, "sys/kernel/tracing/README", "x8/16/32/64 $comm, $arg<N> Create/append/ place (kretprobe): \n");
    put(root, "sys/kernel/tracing/available_filter_functions", traceable + "veth_xmit [veth]\n");
}
