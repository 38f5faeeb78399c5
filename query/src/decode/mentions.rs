//! Finding the places in code that one line of a log mentions.
//!
//! Timestamps, syslog prefixes and mail quoting come in endless forms, so nothing here parses the start of a line.
//! It looks for the frame itself, and then at the few characters around it.

use std::ops::Range;

use super::words::{after, hex, is_hex, is_quoting, leading, trailing};

/// A place in code, as a log gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mention<'t> {
    /// Where the line has it.
    pub(super) span: Range<usize>,
    pub(super) place: Place<'t>,
    pub(super) role: Role,
    pub(super) object: Option<ObjectName<'t>>,
    pub(super) build_id: Option<&'t str>,
    /// False after a `?`, which marks an address that the unwinder found on the stack but did not pass through.
    pub(super) is_reliable: bool,
    /// True if it may be ordinary text, such as `size+8`. It then counts only if the index knows the place.
    pub(super) is_doubtful: bool,
}

/// What a place is said to be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ObjectName<'t> {
    Module(&'t str),
    /// The name of the file, without its folder.
    Program(&'t str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place<'t> {
    /// `name+0x12/0x40`, which may follow its run-time address.
    Symbol { name: &'t str, offset: u64, size: Option<u64>, address: Option<u64> },
    /// An address in the running kernel.
    Address(u64),
    /// A link-time address of a program.
    InProgram(u64),
    /// An offset in a program's file.
    InFile(u64),
    /// A function with no offset, which is all that ftrace prints by default.
    NameOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A return address.
    Caller,
    /// The instruction that was running.
    Running,
    /// The same, at the head of a register dump.
    ProgramCounter,
    /// An address with nothing around it to say which it is.
    Alone,
}

/// How each architecture labels the program counter. x86 has the code segment after it.
const PROGRAM_COUNTERS: [&str; 7] = ["RIP:", "EIP:", "pc :", "epc :", "PC is at", "NIP:", "NIP"];

impl<'t> Mention<'t> {
    fn new(span: Range<usize>, place: Place<'t>, role: Role) -> Self {
        Self { span, place, role, object: None, build_id: None, is_reliable: true, is_doubtful: false }
    }
}

/// Adds the mentions of `line` to `found`, from left to right.
pub(super) fn find_mentions<'t>(line: &'t str, found: &mut Vec<Mention<'t>>) {
    let (line, count, mut from) = (line.trim_end(), found.len(), 0);
    while let Some(plus) = line[from..].find('+').map(|plus| from + plus) {
        let mention = offset_mention(line, from, plus);
        from = mention.as_ref().map_or(plus + 1, |mention| mention.span.end);
        found.extend(mention);
    }
    if found.len() == count {
        found.extend(bare_address(line).or_else(|| segfault(line)).or_else(|| ftrace_name(line)));
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

/// The mention around the `+` at `plus`, if there is one. It starts at `from` or later.
fn offset_mention(line: &str, from: usize, plus: usize) -> Option<Mention<'_>> {
    let (_, name) = trailing(&line[from..plus], is_in_name);
    let (before, number) = (&line[..plus - name.len()], &line[plus + 1..]);
    let (offset, rest) = if number.starts_with("0x") {
        hex(number)?
    } else {
        // bpftrace and perf's probes count in decimal.
        let (digits, rest) = leading(number, |byte| byte.is_ascii_digit());
        (digits.parse().ok().filter(|_| rest.is_empty() || module_tag(rest).is_some())?, rest)
    };
    let sized = rest.strip_prefix('/').filter(|size| size.starts_with("0x")).and_then(hex);
    let (size, rest) = sized.map_or((None, rest), |(size, rest)| (Some(size), rest));
    let span = before.len()..line.len() - rest.len();
    let place =
        Place::Symbol { name, offset, size, address: bracketed_address(before).map(|(_, found)| found) };
    if size.is_none() && rest.starts_with(')') {
        return program_mention(line, from, span, place);
    }
    if name.is_empty() || name.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let mut mention = Mention::new(span, place, role_of(before, rest));
    if let Some((module, build_id, rest)) = module_tag(rest) {
        // SystemTap tags the kernel's own frames too.
        mention.object = (module != "kernel").then_some(ObjectName::Module(module));
        (mention.build_id, mention.span.end) = (build_id, line.len() - rest.len());
    } else if size.is_none() {
        mention.object = perf_object(rest);
    }
    mention.is_reliable = !before.trim_end().ends_with('?');
    // bpftrace's frames are indented, each on a line of its own.
    let stands_alone = !before.is_empty() && is_quoting(before) && rest.is_empty();
    mention.is_doubtful = size.is_none() && mention.object.is_none() && !stands_alone;
    // The kernel names a frame by the byte before it. For a function pointer that lies on the stack, that is the last
    // byte of the padding before the function: `? __pfx_kthread+0x10/0x10`.
    let padded = name.strip_prefix("__pfx_").or(name.strip_prefix("__cfi_"));
    if let Some(name) = padded.filter(|_| size == Some(offset)) {
        mention.place = Place::Symbol { name, offset: 0, size: None, address: None };
    }
    Some(mention)
}

/// The role of the frame that stands between `before` and `rest`.
fn role_of(before: &str, rest: &str) -> Role {
    // A probe's own place is in parentheses. arm64 marks the place of an exception with `(P)`.
    let is_probe = before.ends_with('(') && rest.starts_with(')');
    let is_marked = rest.ends_with("(P)");
    // A WARN's title has the trap. Lockdep's titles, which also start with `WARNING:`, have no frame.
    let is_warning = || before.get(..200).unwrap_or(before).contains("WARNING: ");
    if is_program_counter(before) {
        Role::ProgramCounter
    } else if is_probe || is_marked || is_warning() {
        Role::Running
    } else {
        Role::Caller
    }
}

/// Whether `before` ends in a label of the program counter, as in `RIP: 0010:` or `pc : [<ffff0000>] `.
fn is_program_counter(before: &str) -> bool {
    let before = bracketed_address(before).map_or(before, |(earlier, _)| earlier).trim_end();
    let segment = before.strip_suffix(':').map(|text| trailing(text, is_hex));
    let before =
        segment.filter(|(_, digits)| digits.len() == 4).map_or(before, |(earlier, _)| earlier.trim_end());
    PROGRAM_COUNTERS.iter().any(|label| before.ends_with(label))
}

/// The `[<ffffffff81000000>]` that `text` ends with, and what comes before it. A `?` may follow it.
fn bracketed_address(text: &str) -> Option<(&str, u64)> {
    let (earlier, digits) = trailing(text.trim_end_matches([' ', '?']).strip_suffix(">]")?, is_hex);
    Some((earlier.strip_suffix("[<")?, hex(digits)?.0))
}

/// The ` [module]` or ` [module BUILD-ID]` that `text` starts with, and the rest.
fn module_tag(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let inside = text.trim_start_matches(' ').strip_prefix('[')?;
    let (module, rest) = leading(inside, |byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let (build_id, rest) = rest.strip_prefix(' ').map_or(("", rest), |rest| leading(rest, is_hex));
    let is_name = !module.is_empty() && !module.starts_with("0x");
    Some((module, Some(build_id).filter(|id| !id.is_empty()), rest.strip_prefix(']').filter(|_| is_name)?))
}

/// What `perf script` names after a frame, as in ` (/usr/bin/app)`, ` ([veth])` or ` (/lib/veth.ko.xz)`. It is
/// `None` for the kernel itself. A program's function can have the same name as one of the kernel's.
fn perf_object(text: &str) -> Option<ObjectName<'_>> {
    let inside = text.strip_prefix(" (")?;
    if let Some((module, ..)) = module_tag(inside) {
        return Some(ObjectName::Module(module));
    }
    let (path, _) = inside.strip_prefix('/')?.split_once(')')?;
    let file = path.trim_end_matches(" (deleted").rsplit('/').next()?;
    match file.split_once(".ko").filter(|(_, rest)| rest.is_empty() || rest.starts_with('.')) {
        Some((module, _)) => Some(ObjectName::Module(module)),
        None if file.starts_with("vmlinux") || file == "kcore" => None,
        None => Some(ObjectName::Program(file)),
    }
}

/// ftrace's ` => vfs_read`.
fn ftrace_name(line: &str) -> Option<Mention<'_>> {
    let (before, frame) = line.split_once("=> ")?;
    let (name, rest) = leading(frame, is_in_name);
    let is_frame = is_quoting(before) && !name.is_empty() && (rest.is_empty() || module_tag(rest).is_some());
    is_frame.then(|| Mention::new(line.len() - frame.len()..line.len(), Place::NameOnly, Role::Caller))
}

/// glibc's `./app(main+0x1a)` and `./app(+0x1139)`, or a sanitizer's `(/bin/app+0x1139)`. `span` has the part
/// from the name to the offset.
fn program_mention<'t>(
    line: &'t str,
    from: usize,
    span: Range<usize>,
    place: Place<'t>,
) -> Option<Mention<'t>> {
    let Place::Symbol { name, offset, .. } = place else { return None };
    let is_in_path = |byte: u8| !b" \t()".contains(&byte);
    let (earlier, inside) = trailing(&line[from..span.start + name.len()], is_in_path);
    let (_, outside) = trailing(earlier.strip_suffix('(')?, is_in_path);
    let start = from + earlier.len() - 1 - outside.len();
    let (path, place, role) = match (outside, inside) {
        // Sanitizers have already stepped back from a return address into the call.
        ("", path) => (path, Place::InProgram(offset), Role::Running),
        (path, "") => (path, Place::InProgram(offset), Role::Caller),
        (path, _) => (path, place, Role::Caller),
    };
    let build_id = line[span.end..].strip_prefix(") (BuildId: ").map(|rest| leading(rest, is_hex).0);
    let mention = Mention::new(start..span.end + 1, place, role);
    Some(Mention {
        object: path.rsplit('/').next().map(ObjectName::Program),
        build_id,
        is_doubtful: !path.contains('/'),
        ..mention
    })
}

/// The kernel's `app[12]: segfault at 0 ip … in app[1139,55d0c0000000+1000]`, whose first number in brackets is the
/// offset in the file. Older kernels leave that out.
fn segfault(line: &str) -> Option<Mention<'_>> {
    let place = after(after(line, " ip")?, " in ")?;
    let (file, numbers) = place.split_once('[')?;
    let (offset, rest) = hex(numbers)?;
    let rest = after(rest.strip_prefix(',')?, "]")?;
    let span = line.len() - place.len()..line.len() - rest.len();
    Some(Mention {
        object: Some(ObjectName::Program(file)),
        ..Mention::new(span, Place::InFile(offset), Role::Running)
    })
}

/// An address that ends the line and has only a prefix before it. A register's value has its name before it.
fn bare_address(text: &str) -> Option<Mention<'_>> {
    let inside = text.strip_suffix(">]").or(text.strip_suffix('>')).unwrap_or(text);
    let (earlier, word) = trailing(inside, |byte| byte.is_ascii_alphanumeric());
    let (address, _) = hex(word)?;
    let is_bracketed = inside.len() < text.len();
    let before =
        if is_bracketed { earlier.strip_suffix("[<").or(earlier.strip_suffix('<'))? } else { earlier };
    let label = before.trim_end();
    let is_prefix = || {
        let (rest, number) = trailing(label, |byte| byte.is_ascii_digit());
        label.ends_with([']', '>']) || label.ends_with("kernel:") || rest.ends_with('#') && !number.is_empty()
    };
    // Short words such as `add` and `12` are hexadecimal too.
    let is_doubtful = !word.starts_with("0x") && word.len() < 8;
    let role = if label.is_empty() && !is_bracketed {
        Role::Alone
    } else if is_doubtful {
        return None;
    } else if is_program_counter(before) {
        Role::ProgramCounter
    } else if is_bracketed || label.ends_with('?') || label.ends_with("=>") || label.ends_with("lr :") {
        Role::Caller
    } else if is_prefix() {
        Role::Alone
    } else {
        return None;
    };
    let mention = Mention::new(before.len()..text.len(), Place::Address(address), role);
    Some(Mention { is_reliable: !label.ends_with('?'), is_doubtful, ..mention })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Role::{Alone, Caller, ProgramCounter, Running};
    use super::*;

    fn mentions(line: &str) -> Vec<Mention<'_>> {
        let mut found = Vec::new();
        find_mentions(line, &mut found);
        found
    }

    #[test]
    fn a_frame_is_found_whatever_comes_before_it() {
        let cases: [(&str, &[(&str, Role)]); 22] = [
            ("[  1.5][ T12]  f+0x1/0x20\r\n", &[("f+0x1/0x20", Caller)]),
            (
                "> > Jan 02 12:00:00 box kernel:  ? f.cold+0x1/0x2 [nf_x]",
                &[("f.cold+0x1/0x2 [nf_x]", Caller)],
            ),
            ("2027-01-02T12:00:00+0100 box kernel: RIP: 0010:f+0x1/0x2", &[("f+0x1/0x2", ProgramCounter)]),
            ("RIP: 0010:[<ffffffff81000001>] f+0x1/0x2", &[("f+0x1/0x2", ProgramCounter)]),
            ("pc : f+0x4/0x20", &[("f+0x4/0x20", ProgramCounter)]),
            ("lr : f+0x4/0x20", &[("f+0x4/0x20", Caller)]),
            (" f+0x4/0x20 [m] (P)", &[("f+0x4/0x20 [m]", Running)]),
            ("WARNING: CPU: 0 PID: 1 at fs/inode.c:3 f+0x1/0x2", &[("f+0x1/0x2", Running)]),
            ("WARNING: fs/inode.c:3 at f+0x1/0x2, CPU#0: sh/1", &[("f+0x1/0x2", Running)]),
            ("BUG: KASAN: use-after-free in f+0x1/0x2", &[("f+0x1/0x2", Caller)]),
            (" #0: ffff888000000000 (&a->b){+.+.}-{3:3}, at: f+0x1/0x2", &[("f+0x1/0x2", Caller)]),
            ("[<0>] f+0x1/0x2", &[("f+0x1/0x2", Caller)]),
            ("sh-1 [000] 1.0: f+0x4/0x9 <-g+0x5/0x8", &[("f+0x4/0x9", Caller), ("g+0x5/0x8", Caller)]),
            ("        vfs_read+123", &[("vfs_read+123", Caller)]),
            ("./my-app(+0x1139)[0x55d0c0001139]", &[("./my-app(+0x1139)", Caller)]),
            ("  #1 0x55d0c0001139  (/bin/my-app+0x1139)", &[("(/bin/my-app+0x1139)", Running)]),
            (
                "a[1]: segfault at 0 ip 5 sp 7 error 4 in a[1139,55d0+1000] likely",
                &[("a[1139,55d0+1000]", Running)],
            ),
            ("0x401136", &[("0x401136", Alone)]),
            ("[  1.5]  [<ffffffff81000001>]", &[("[<ffffffff81000001>]", Caller)]),
            ("RIP: 0010:0xffffffff81000001", &[("0xffffffff81000001", ProgramCounter)]),
            ("[  1.5] CR2: 0000000000000018", &[]),
            ("[  1.5]  ffffffff81000001 ffffffff81000002", &[]),
        ];
        for (line, expected) in cases {
            let found: Vec<_> =
                mentions(line).into_iter().map(|found| (&line[found.span], found.role)).collect();
            assert_eq!(found, expected, "{line}");
        }
    }

    #[test]
    fn a_frame_has_its_address_module_and_build_id() {
        let [found] = &mentions(" [<ffffffffc0001010>] ? f+0x10/0x20 [ext4 00ab]")[..] else { panic!() };
        let address = Some(0xffff_ffff_c000_1010);
        assert_eq!(found.place, Place::Symbol { name: "f", offset: 16, size: Some(32), address });
        assert_eq!(
            (found.object, found.build_id, found.is_reliable),
            (Some(ObjectName::Module("ext4")), Some("00ab"), false)
        );
    }

    #[test]
    fn a_frame_of_perf_is_in_the_file_that_follows_it() {
        for (file, object) in [
            ("[kernel.kallsyms]", None),
            ("/usr/lib/debug/boot/vmlinux-6.1.0", None),
            ("[veth]", Some(ObjectName::Module("veth"))),
            ("/lib/modules/6.1.0/veth.ko.xz", Some(ObjectName::Module("veth"))),
            ("/usr/lib/libc.so.6", Some(ObjectName::Program("libc.so.6"))),
            ("/bin/app (deleted)", Some(ObjectName::Program("app"))),
        ] {
            assert_eq!(mentions(&format!("\t1139 read+0x19 ({file})"))[0].object, object, "{file}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn mentions_lie_in_order_within_any_line(picks in prop::collection::vec(0..16usize, 0..14)) {
            let parts = ["f", "+", "0x1", "/", "(", ")", " ", "[", "]", "<", ">", "?", "12", "RIP:", ",", " ip in "];
            let line: String = picks.into_iter().map(|pick| parts[pick]).collect();
            let ends: Vec<usize> = mentions(&line).iter().flat_map(|found| [found.span.start, found.span.end]).collect();
            prop_assert!(ends.is_sorted() && ends.iter().all(|&end| end <= line.len()), "{line}: {ends:?}");
        }
    }
}
