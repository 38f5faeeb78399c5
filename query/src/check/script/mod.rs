//! The attach points in the source of a bpftrace or BCC tool. Nothing in it is run.

mod bpftrace;
mod c_hooks;
mod comments;
mod point;
mod python;
mod python_tokens;

pub use self::point::{AttachKind, AttachPoint, Script, UnreadPoint};
pub(super) use self::point::{Name, Read};

/// Reads `text`, whose language is told by what it holds, since installed tools have no extension.
pub fn read_script(text: &str) -> Script {
    let text = text.replace("\r\n", "\n");
    let interpreter = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
    let is_python = |line: &str| {
        let line = line.trim_start();
        line.starts_with("from bcc")
            || line.starts_with("import bcc")
            || line.contains(".attach_k") && !line.starts_with(['/', '*'])
    };
    let mut script = Script::default();
    if interpreter.contains("bpftrace") {
        bpftrace::read(&text, &mut script);
    } else if interpreter.contains("python") || text.lines().any(is_python) {
        python::read(&text, &mut script);
    } else {
        c_hooks::read(&comments::without_comments(&text), &mut script);
        if script.points.is_empty() && script.unread.is_empty() {
            bpftrace::read(&text, &mut script);
        }
    }
    script.points.sort_by_key(|point| point.line);
    script.unread.dedup_by(|a, b| (a.line, &a.text) == (b.line, &b.text));
    script
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each attach point with its line, its conditions, its fallbacks and what it reads.
    fn described(text: &str) -> Vec<String> {
        let script = read_script(text);
        let point = |point: &AttachPoint| {
            let mut text = format!("{} {point}", point.line);
            for condition in &point.conditions {
                text += &format!(
                    " {}{}",
                    if condition.exists { "if:" } else { "unless:" },
                    condition.name.text()
                );
            }
            point.fallbacks.iter().for_each(|other| text += &format!(" or:{}", other.text()));
            point.reads.iter().for_each(|read| text += &format!(" {read:?}"));
            text
        };
        let unread = script.unread.iter().map(|unread| format!("{} ? {}", unread.line, unread.text));
        script.points.iter().map(point).chain(unread).collect()
    }

    #[test]
    fn a_bpftrace_program_gives_the_points_of_its_clauses() {
        let program = r#"#!/usr/bin/env bpftrace
#define BRACE { \
  kprobe:in_a_macro
/* kprobe:in_a_comment { */
struct pair { int k:3; };
BEGIN { printf("kprobe:in_a_string }\" // "); }
kprobe:done, kprobe:__done,
k:other/pid > 1 && arg2/ { @[arg0] = count(); } // kr:in_a_comment
uprobe:/bin/sh:main, kr:xfs:"open.isra.0" { $x = retval; }
kfunc:vfs_*{ print(args->count); }
fexit:vmlinux:vfs_read { print(args.file->f_flags); }
kprobe:vfs_read+0x10 {}
kprobe:$1 {}
"#;
        let expected = [
            "7 kprobe:done or:__done Position(0) Position(2)",
            "7 kprobe:__done or:done Position(0) Position(2)",
            "8 kprobe:other Position(0) Position(2)",
            "9 kretprobe:xfs:open.isra.0 Result",
            "10 fentry:vfs_* Named(\"count\")",
            "11 fexit:vmlinux:vfs_read Named(\"file\")",
            "12 kprobe:vfs_read+16",
            "13 ? kprobe:$1",
        ];
        assert_eq!(described(program), expected);
        assert_eq!(described(&program.replace('\n', "\r\n")), expected);
    }

    #[test]
    fn a_bcc_tool_gives_its_points_with_the_conditions_that_lead_to_them() {
        let tool = r#"from bcc import BPF
text = """
// int kprobe__in_a_comment(struct pt_regs *ctx)
int kprobe__tcp_close(struct pt_regs *ctx, struct sock *sk) { return 0; }
KRETFUNC_PROBE(mutex_lock, void *lock, int ret) { return 0; }
KFUNC_PROBE(PLACEHOLDER) { return 0; }
int start(struct pt_regs *ctx)
{
    return PT_REGS_PARM2(ctx);
}
"""
# b.attach_kprobe(event="in_a_comment")
if BPF.get_kprobe_functions(b'__start'):
    b.attach_kprobe(event="__start", fn_name="start")
elif b.ksymname("middle") != -1: name = "middle"
else:
    name = 'last'
b.attach_kretprobe(fn_name="end",
    event=name)
name = b.get_syscall_fnname("sync")
b.attach_kprobe(name)
b.attach_kprobe(event_re=r"^vfs_(a|b)\.\d$")
b.attach_kprobe(event=args.function, fn_name="start")
try:
    b.attach_kprobe(event="first")
except Exception:
    b.attach_kprobe(event="second")
if not b.get_kprobe_functions(b"mutex_lock"): text = ""
"#;
        let expected = [
            "4 kprobe:tcp_close Position(0)",
            "5 fexit:mutex_lock if:mutex_lock Position(0)",
            "14 kprobe:__start if:__start Position(1)",
            "18 kretprobe:middle unless:__start if:middle",
            "18 kretprobe:last unless:__start unless:middle",
            "21 kprobe:syscall(sync)",
            r"22 kprobe:/^vfs_(a|b)\.\d$/",
            "25 kprobe:first if:first",
            "27 kprobe:second unless:first",
            "6 ? PLACEHOLDER",
            "23 ? args.function",
        ];
        assert_eq!(described(tool), expected);
    }

    #[test]
    fn a_c_file_gives_its_hooks() {
        let source =
            "SEC(\"fentry/vfs_read\")\nint one(void);\nint kretprobe__sys_clone(struct pt_regs *ctx) {}";
        assert_eq!(described(source), ["1 fentry:vfs_read", "3 kretprobe:syscall(clone)"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_points_on_its_own_lines(
            text in r#"(from bcc\n)?(kprobe:|kprobe__|KFUNC_PROBE|b\.attach_kprobe|event=|if |else|x|é|[-+"'(){}\[\]/*\\,:=# \n]|"""){0,40}"#
        ) {
            let lines = 1..=text.lines().count();
            prop_assert!(read_script(&text).points.iter().all(|point| lines.contains(&point.line)));
        }
    }
}
