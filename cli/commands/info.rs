//! `probedex info`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::args::action::Info;
use crate::inputs::index_file;
use crate::output;
use crate::output::terminal::printable;

pub fn run(action: &Info) -> Result<()> {
    let index = index_file::open(&action.index)?;
    if action.verify {
        index.verify()?;
    }
    let (image, main, counts) = (index.image(), index.object(Default::default())?, index.counts()?);
    let unreadable: Vec<String> = index.unreadable_objects()?.into_iter().map(|module| module.name).collect();
    let facts = json!({
        "format_version": index.format_version(),
        "kind": image.kind.label(),
        "name": main.name,
        "path": image.path,
        "build_id": main.build_id,
        "architecture": image.arch.label(),
        "kernel_release": image.release,
        "has_dwarf": main.has_dwarf,
        "has_btf": main.has_btf == Some(true),
        "modules": counts.modules,
        "unreadable_modules": unreadable,
        "units": counts.units,
        "functions": counts.functions,
        "inline_instances": counts.inline_instances,
        "types": counts.types,
        "symbols": counts.symbols,
        "bytes": action.index.metadata()?.len(),
        "verified": action.verify && index.has_proof(),
    });
    output::deliver(None, |out| {
        if action.json {
            return output::json(out, &facts);
        }
        for (name, value) in facts.as_object().into_iter().flatten() {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
                Value::Array(names) => names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            if !text.is_empty() {
                writeln!(out, "{:<20}{}", name.replace('_', " "), printable(&text))?;
            }
        }
        Ok(())
    })
}
