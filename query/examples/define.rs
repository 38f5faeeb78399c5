//! Prints the definitions of one spec, and what they leave out.
//!
//!     cargo run -p probedex-query --example define -- vmlinux.db 'kmalloc* $params'

use probedex_query::{Index, Options, Request, Spec, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [path, spec] = &args[..] else { return Err("usage: define INDEX SPEC".into()) };
    let index = Index::open(path)?;
    let target = Target::new(&index)?;
    let probe = Request::new(Options::default()).resolve(&target, &Spec::parse(spec)?)?;
    for site in &probe.sites {
        println!("{}", site.definition);
        for omission in &site.omitted {
            eprintln!("  without {}: {}", omission.expression, omission.reason);
        }
    }
    for skipped in &probe.skipped {
        eprintln!("no probe at {}: {}", skipped.site.address(), skipped.reason);
    }
    Ok(())
}
