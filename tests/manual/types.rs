//! What the views say of types. The expected offsets are those of the x86-64 psABI.

use crate::support::Scratch;

const SOURCE: &str = "typedef struct { int counter; } atomic;
struct common {
	long first;
	union { int pair; struct { short high, low; }; };
};
typedef const struct common shared;
struct outer {
	char tag;
	shared inner;
	struct { atomic count; unsigned flag : 1, mode : 3; } state;
	struct common list[2];
} outer;
int take(const struct outer *const a, volatile struct outer *b, struct outer *c) { return a == b || b == c; }
int main(void) { return 0; }
";

fn rows(query: &str) -> Vec<String> {
    let scratch = Scratch::new();
    scratch.write("types.c", SOURCE);
    scratch.shell("gcc -g types.c -o app");
    scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
    scratch.shell(&format!("sqlite3 app.db \"{query}\"")).lines().map(Into::into).collect()
}

#[test]
fn fields_lead_through_typedefs_and_anonymous_members() {
    let expected = [
        "tag|0|0|",
        "inner|8|64|",
        "inner.first|8|64|",
        "inner.pair|16|128|",
        "inner.high|16|128|",
        "inner.low|18|144|",
        "state|24|192|",
        "state.count|24|192|",
        "state.count.counter|24|192|",
        "state.flag|28|224|1",
        "state.mode|28|225|3",
        "list|32|256|",
    ];
    assert_eq!(
        rows(
            "SELECT path, offset, bit_offset, bit_size FROM fields WHERE parent = 'outer' ORDER BY bit_offset"
        ),
        expected
    );
}

#[test]
fn only_a_struct_without_a_tag_goes_by_its_typedef() {
    assert_eq!(rows("SELECT DISTINCT parent FROM fields ORDER BY 1"), ["atomic", "common", "outer"]);
}

#[test]
fn a_type_has_the_line_of_its_definition() {
    let expected = ["atomic|types.c|1", "common|types.c|2", "shared|types.c|6", "outer|types.c|7"];
    assert_eq!(
        rows("SELECT name, file, line FROM types WHERE name NOT NULL AND line ORDER BY line"),
        expected
    );
}

#[test]
fn qualifiers_hide_no_parameter() {
    let query = "SELECT name FROM locals WHERE unqualified_type = 'struct outer *' ORDER BY 1";
    assert_eq!(rows(query), ["a", "b", "c"]);
}

/// Each type is written here as C's grammar has it, with `@` where the variable's name goes.
#[test]
fn a_type_is_spelled_as_the_source_writes_it() {
    let declarations = [
        "const char @[3]",
        "char *const @[2][3]",
        "const char *const @[2]",
        "volatile int (*@)[4]",
        "const char (*const @)[4]",
        "int *(*@[2])(const char *, ...)",
    ];
    // A compiler chooses the order of several qualifiers.
    let several = "int *const volatile @";
    let declare = |(number, text): (usize, &&str)| text.replace('@', &format!("v{number}")) + " = {0};\n";
    let source: String = declarations.iter().chain([&several]).enumerate().map(declare).collect();
    let scratch = Scratch::new();
    scratch.write("types.c", source + "int main(void) { return 0; }\n");
    for compiler in ["gcc", "clang-19"] {
        scratch.shell(&format!("{compiler} -g types.c -o app"));
        scratch.probedex(&["index", "app", "-o", "app.db"]).ok();
        let found =
            scratch.shell("sqlite3 app.db \"SELECT type FROM variables WHERE name GLOB 'v?' ORDER BY name\"");
        let expected =
            declarations.iter().chain([&several]).map(|text| text.replace(" @", "").replace('@', "") + "\n");
        assert_eq!(
            found.replace("volatile const", "const volatile"),
            expected.collect::<String>(),
            "{compiler}"
        );
    }
}
