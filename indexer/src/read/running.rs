//! Reading a running kernel and its modules from what it shows in `/proc` and `/sys`.
//!
//! None of that has any code. So a function is known to take a probe only at its entry, and only if ftrace can
//! hook it there. Such a function starts with a call or with no-ops, which every kernel probes safely.

use std::path::Path;

use probedex_schema::{
    Address, AddressRange, Arch, Code, Feature, Features, Image, ImageKind, Object, ObjectId, Refusal,
    SymbolKind,
};
use rayon::prelude::*;

use super::opened::{kernel_segments, segment_in_memory};
use super::{Drafts, MODULE_STRIDE, OnSymbols, UPPER_MODULE_REGION, bodies, finish_symbols, globals};
use crate::code::kernel::facts;
use crate::code::kernel::rules::Rules;
use crate::draft::{DraftObject, DraftUnit, InstancePlace, PerThread, Pool, empty_record};
use crate::error::{Error, InFile, Problem, Result};
use crate::input::dynamic::SharedVariables;
use crate::input::running::kallsyms::{Kallsyms, Placed};
use crate::input::running::lists::{self, Traceable};
use crate::input::running::{RunningKernel, read_if_present, text_if_present};
use crate::limits;
use crate::options::{Observer, Options};
use crate::sources::btf::{self, Btf, Build};
use crate::sources::symbols::{functions, records};

fn required_text(path: &Path) -> Result<String> {
    text_if_present(path)?.ok_or_else(|| Problem::NoKernelFile.at(path))
}

pub(crate) fn read(
    kernel: &RunningKernel,
    tracefs: &Path,
    options: &Options,
    observer: &dyn Observer,
    on_symbols: OnSymbols<'_>,
) -> Result<Drafts> {
    if kernel.modules.len() > limits::MODULES {
        return Err(Problem::ModuleCount(kernel.modules.len()).at(&kernel.kallsyms()));
    }
    // The kernel takes a while to write each of these two lists.
    let (symbols, traceable) = rayon::join(
        || required_text(&kernel.kallsyms()),
        || text_if_present(&tracefs.join("available_filter_functions")),
    );
    let (symbols, btf_path) = (symbols?, kernel.btf("vmlinux"));
    let kallsyms = Kallsyms::parse(&symbols).in_file(&kernel.kallsyms())?;
    let (traceable, btf) = (traceable?, read_if_present(&btf_path)?);
    let (placed, btf) =
        rayon::join(|| kallsyms.kernel(), || btf.as_ref().map(|bytes| btf::parse(bytes, None)));
    let btf = btf.transpose().in_file(&btf_path)?;
    let image = image(kernel, tracefs, kallsyms.arch, &placed)?;
    let blacklist = match text_if_present(&kernel.blacklist()) {
        // Lockdown closes debugfs, even to root.
        Err(Error::Input { problem: Problem::NeedsRoot, .. }) => None,
        text => text?.map(|text| lists::parse_blacklist(&text)),
    };
    if blacklist.is_none() && !image.features.has(Feature::DataSymbols) {
        observer.no_blacklist(&kernel.blacklist());
    }
    let reader = Reader {
        build: build(&image),
        traceable: traceable.as_deref().map(Traceable::parse),
        blacklist,
        pools: Pool::for_each_thread(),
    };

    let read_module = |position: usize| {
        let module = &kernel.modules[position];
        let start = Address(UPPER_MODULE_REGION + position as u64 * MODULE_STRIDE);
        let placed = kallsyms.module(&module.name, start).in_file(&kernel.kallsyms())?;
        let path = kernel.btf(&module.name);
        let bytes = if btf.is_some() { read_if_present(&path)? } else { None };
        let own = match bytes.as_ref().map(|bytes| btf::parse(bytes, btf.as_ref())).transpose() {
            Err(fault) if !options.require_all_modules => {
                observer.unreadable_btf(&path, &fault.to_string());
                None
            }
            own => own.in_file(&path)?,
        };
        let record = Object {
            build_id: module.build_id.clone(),
            segments: vec![segment_in_memory(placed.text, false)],
            ..empty_record(ObjectId(position as u32 + 1), module.name.clone(), start)
        };
        Ok(reader.object(record, &placed, own.as_ref()))
    };
    let record = Object {
        build_id: kernel.build_id.clone(),
        segments: kernel_segments(&placed.symbols),
        ..empty_record(ObjectId(0), "vmlinux".into(), placed.extent.start)
    };
    let (main, modules) = rayon::join(
        || reader.object(record, &placed, btf.as_ref()),
        || (0..kernel.modules.len()).into_par_iter().map(read_module).collect::<Vec<Result<_>>>(),
    );
    let mut objects: Vec<_> = [Ok(main)].into_iter().chain(modules).collect::<Result<_>>()?;
    finish_symbols(objects.iter_mut().collect(), on_symbols)?;
    Ok(Drafts::new(image, objects, reader.pools))
}

fn image(kernel: &RunningKernel, tracefs: &Path, arch: Arch, placed: &Placed) -> Result<Image> {
    let banner = required_text(&kernel.banner())?.trim().to_owned();
    let mut features = Features::of_readme(&required_text(&tracefs.join("README"))?);
    // Without `CONFIG_KALLSYMS_ALL`, kallsyms has only code and the ends of some sections.
    if placed.symbols.named("init_task").is_some() {
        features = features.with(Feature::DataSymbols);
    }
    if text_if_present(&tracefs.join("events/header_page"))?
        .is_some_and(|text| text.contains(facts::CHAR_OVERWRITE))
    {
        features = features.with(Feature::CharOverwriteField);
    }
    Ok(Image {
        kind: ImageKind::Kernel,
        arch,
        release: facts::release_in_banner(banner.as_bytes()),
        features,
        text_start: Some(placed.text.start),
        path: None,
        fixed_addresses: false,
        code_hash: None,
        banner: Some(banner),
    })
}

fn build(image: &Image) -> Build {
    let banner = image.banner.as_deref().unwrap_or_default().to_ascii_lowercase();
    // Since Linux 6.2, `char` has no sign on any architecture.
    let is_before_6_2 =
        Features::version_of(image.release.as_deref()).is_some_and(|version| version < (6, 2));
    Build {
        arch: image.arch,
        is_by_gcc: banner.contains("gcc") && !banner.contains("clang"),
        char_is_signed: image.arch == Arch::X86_64 && is_before_6_2,
    }
}

/// What the kernel and its modules are read with.
struct Reader<'a> {
    build: Build,
    /// `None` in a kernel that has no dynamic ftrace.
    traceable: Option<Traceable<'a>>,
    blacklist: Option<Vec<u64>>,
    pools: PerThread<Pool>,
}

impl Reader<'_> {
    /// Fills in `record`, and drafts what is in the object.
    fn object(&self, record: Object, placed: &Placed, btf: Option<&Btf<'_>>) -> DraftObject {
        let (id, symbols) = (record.id, &placed.symbols);
        let module = (id != ObjectId(0)).then_some(record.name.as_str());
        let (mut described, (rules, records)) = rayon::join(
            || btf.map(|btf| btf::read(id, btf, symbols, self.build, &self.pools)).unwrap_or_default(),
            || {
                let sites = self.traceable.as_ref().map(|traceable| traceable.addresses(module, symbols));
                let sites = sites.unwrap_or_default();
                let blacklist = lists::blacklisted(self.blacklist.as_deref(), placed);
                (
                    Rules::listed(self.build.arch, symbols, placed.text, blacklist, sites),
                    records::of_all(id, symbols),
                )
            },
        );
        let code = self.entries(placed, &rules, &described);
        let variables = vec![std::mem::take(&mut described.globals)];
        let globals = globals::resolve(variables, symbols, &SharedVariables::default(), self.build.arch);
        let starts = described.ranges.iter().map(|range| range.start);
        let bare = functions::without_debuginfo(id, symbols, starts, &mut self.pools.get());
        let mut units = vec![described, bare];
        for (place, unit) in (0..).zip(&mut units) {
            bodies::set_refusals(unit, place, &code);
        }
        let record = Object { end: placed.extent.end, unit_ids: 1, has_btf: Some(btf.is_some()), ..record };
        DraftObject { units, symbols: records, code, globals, ..DraftObject::empty(record) }
    }

    /// A stretch for each function, in which only the first instruction is known.
    fn entries(
        &self,
        placed: &Placed,
        rules: &Rules<'_>,
        described: &DraftUnit,
    ) -> Vec<(Code, Option<InstancePlace>)> {
        let aliases = placed.symbols.list.chunk_by(|a, b| a.address == b.address);
        let functions =
            aliases.filter_map(|aliases| aliases.iter().find(|symbol| symbol.kind == SymbolKind::Function));
        let (mut stretches, mut bodies) = (Vec::new(), (0..).zip(&described.ranges).peekable());
        for function in functions {
            while bodies.next_if(|(_, body)| body.start < function.address).is_some() {}
            let body = bodies.next_if(|(_, body)| body.start == function.address);
            let mut code = Code::new(AddressRange::sized(function.address, function.size), self.build.arch);
            code.mark_instruction(0);
            code.has_ftrace_site = Some(rules.has_ftrace_site(code.range()));
            // With no list, all that vouches for an entry is that a compiler made it.
            let doubt = match &self.traceable {
                Some(_) => (code.has_ftrace_site != Some(true)).then_some(Refusal::Notrace),
                None => body.is_none().then_some(Refusal::NoCode),
            };
            code.refusal = rules.refusal(function).or(doubt);
            stretches.push((code, body.map(|(instance, _)| InstancePlace { unit: 0, instance })));
        }
        stretches
    }
}
