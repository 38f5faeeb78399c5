//! Outside readers of the DWARF, which share no code with the indexer, agree with the index.

use std::collections::HashMap;

use probedex_query::{Index, Options, Request, Spec, Target};
use serde::Deserialize;

use crate::corpus::{Kernel, NO_LIMIT, column, on_x86_kernels, tool};
use crate::support::{Run, Scratch};

on_x86_kernels!(no_fetch_contradicts_the_dwarf);
fn no_fetch_contradicts_the_dwarf(kernel: &Kernel) {
    let scratch = Scratch::new();
    let probes = scratch.path("probes.json").display().to_string();
    kernel.probe(&[NO_LIMIT, "--json", "-o", &probes, "-D", "* $params"]).ok();
    println!("{}", Run::of(tool("dwarf-judge").args(["fetches", &kernel.file("vmlinux"), &probes])).ok());
}

on_x86_kernels!(the_views_hold_every_body_and_inlined_copy);
fn the_views_hold_every_body_and_inlined_copy(kernel: &Kernel) {
    let census = Run::of(tool("dwarf-judge").args(["census", &kernel.file("vmlinux")])).json();
    println!("{census}");
    let counted = |kind: &str| {
        census[kind].as_i64().expect(kind) + census[format!("{kind}_empty")].as_i64().expect(kind)
    };
    let rows = |query: &str| column::<i64>(&kernel.open(), query)[0];
    assert_eq!(rows("select count(*) from functions"), counted("functions"));
    assert_eq!(rows("select count(*) from inline_instances"), counted("inline_instances"));
}

/// A member path as gdb lays it out.
#[derive(Debug, Deserialize)]
struct Path {
    r#struct: String,
    struct_size: i64,
    path: String,
    bit_offset: i64,
    bit_size: i64,
    size: i64,
}

/// A member or an element, from the start of the outermost struct.
#[derive(Clone, Copy)]
struct Part {
    type_id: i64,
    bit_offset: i64,
    bit_size: i64,
}

/// Follows member paths through the `types` and `members` views.
struct Views<'a>(&'a Index);

impl Views<'_> {
    fn number(&self, query: String) -> Option<i64> {
        column::<Option<i64>>(self.0, &query).first().copied().flatten()
    }

    fn without_aliases(&self, id: i64) -> i64 {
        let kinds = "'typedef', 'qualified'";
        let target =
            self.number(format!("select target_id from types where id = {id} and kind in ({kinds})"));
        target.map_or(id, |target| self.without_aliases(target))
    }

    fn size(&self, id: i64) -> i64 {
        self.number(format!("select size from types where id = {}", self.without_aliases(id))).unwrap_or(0)
    }

    fn member(&self, of: Part, name: &str) -> Option<Part> {
        let query = "select name, type_id, bit_offset, bit_size from members where parent_id = ?1 and (name = ?2 or name isnull)";
        let mut statement =
            self.0.connection().expect("the index is whole").prepare(query).expect("the query is valid");
        let rows = statement.query_map((self.without_aliases(of.type_id), name), |row| {
            let (offset, bits): (i64, Option<i64>) = (row.get(2)?, row.get(3)?);
            let part = Part {
                type_id: row.get(1)?,
                bit_offset: of.bit_offset + offset,
                bit_size: bits.unwrap_or(0),
            };
            Ok((row.get::<_, Option<String>>(0)?.is_some(), part))
        });
        let rows: Vec<(bool, Part)> = rows.and_then(Iterator::collect).expect("the query runs");
        rows.into_iter()
            .find_map(|(is_named, part)| if is_named { Some(part) } else { self.member(part, name) })
    }

    fn element(&self, of: Part, index: i64) -> Option<Part> {
        let type_id = self
            .number(format!("select target_id from types where id = {}", self.without_aliases(of.type_id)))?;
        Some(Part { type_id, bit_offset: of.bit_offset + 8 * index * self.size(type_id), bit_size: 0 })
    }

    fn agrees(&self, type_id: i64, expected: &Path) -> bool {
        let step = |part, step: &str| match step.strip_suffix(']') {
            Some(index) => self.element(part, index.parse().expect("an index is a number")),
            None => self.member(part, step),
        };
        let found =
            expected.path.split(['.', '[']).try_fold(Part { type_id, bit_offset: 0, bit_size: 0 }, step);
        found.map(|part| (part.bit_offset, part.bit_size, self.size(part.type_id)))
            == Some((expected.bit_offset, expected.bit_size, expected.size))
    }
}

/// The first bit and the number of bits that `+OFFSET(%REGISTER):TYPE` reads, if it is of that form.
fn bits_read(fetch: &str, fetch_type: &str) -> Option<(i64, i64)> {
    let offset: i64 = fetch.split_once("(%")?.0.parse().ok()?;
    let numbers: Vec<i64> =
        fetch_type[1..].split(['@', '/']).map(str::parse).collect::<Result<_, _>>().ok()?;
    Some((8 * offset + numbers.get(1).unwrap_or(&0), numbers[0]))
}

/// What a probe reads for `path`. `taker` is a function and its parameter that points to the struct.
fn fetched(target: &Target<'_>, taker: &str, path: &str) -> Option<(i64, i64)> {
    let spec = Spec::parse(&format!("{taker}->{path}:x")).expect(path);
    let probe = Request::new(Options::default()).resolve(target, &spec).ok()?;
    let argument = probe.sites[0].definition.arguments.first()?;
    bits_read(&argument.fetch.to_string(), &argument.fetch_type.to_string())
}

on_x86_kernels!(members_lie_where_gdb_says);
fn members_lie_where_gdb_says(kernel: &Kernel) {
    let lines = Run::of(tool("dwarf-judge").args(["members", &kernel.file("vmlinux")])).ok();
    let paths: Vec<Path> = lines.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert_eq!(paths.len(), 2000);
    let index = kernel.open();
    let (views, target) = (Views(&index), Target::new(&index).expect("it is a kernel"));
    let takers = "select t.target_id || ' ' || f.name || '+0 ' || v.name
        from functions f join variables v on v.scope_id = f.id and v.function = f.name join types t on t.id = v.type_id
        where f.external and f.symbol = f.name and f.refusal isnull
          and v.kind = 'parameter' and v.position = 0 and t.kind = 'pointer' and t.target_id notnull";
    let takers: HashMap<i64, String> = column::<String>(&index, takers)
        .iter()
        .filter_map(|row| row.split_once(' '))
        .map(|(id, spec)| (views.without_aliases(id.parse().expect("an id")), spec.into()))
        .collect();
    let mut fetches = 0;
    for path in &paths {
        let query = format!(
            "select id from types where kind = 'struct' and name = '{}' and size = {}",
            path.r#struct, path.struct_size
        );
        let type_id = column::<i64>(&index, &query).into_iter().find(|&id| views.agrees(id, path));
        let type_id = type_id.unwrap_or_else(|| panic!("the views do not have {path:?}"));
        if let Some(bits) = takers.get(&type_id).and_then(|taker| fetched(&target, taker, &path.path)) {
            let width = if path.bit_size > 0 { path.bit_size } else { 8 * path.size };
            assert_eq!(bits, (path.bit_offset, width), "{path:?}");
            fetches += 1;
        }
    }
    println!("{fetches} of the paths were also fetched");
    assert!(fetches > 300, "only {fetches} paths were fetched");
}
