//! `probedex decode`.

mod log_file;

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;
use probedex_query::{DebugPackage, DecodedPart, Decoder, Objects, Target};

use self::log_file::LogFile;
use crate::args::TargetArg;
use crate::args::action::Decode;
use crate::inputs::Inputs;
use crate::output::{self, terminal};
use crate::render::decoded::{JsonLog, write_text};

pub fn run(action: &Decode) -> Result<()> {
    let mut log = LogFile::open(action.log.as_deref())?;
    let inputs = Inputs::new(&action.inputs);
    let objects = LogObjects::open(&inputs, action)?;
    let (mut decoder, mut summary) = (Decoder::new(&objects), Summary::default());
    output::deliver(action.destination.file.as_deref(), |out| {
        let mut json = action.destination.json.then(JsonLog::default);
        while let Some((text, is_last)) = log.next_part()? {
            let part = decoder.decode(text, is_last)?;
            summary.count(&part);
            match &mut json {
                Some(json) => json.write_part(out, text, &part)?,
                None => write_text(out, text, &part, terminal::is_verbose())?,
            }
            out.flush()?;
        }
        json.map_or(Ok(()), |json| json.finish(out))
    })?;
    summary.report();
    Ok(())
}

struct LogObjects<'a> {
    inputs: &'a Inputs<'a>,
    named: RefCell<Vec<Target<'a>>>,
    has_kernel: bool,
}

impl<'a> LogObjects<'a> {
    fn open(inputs: &'a Inputs<'a>, action: &Decode) -> Result<Self> {
        let mut named =
            action.targets.iter().map(|target| inputs.target(target)).collect::<Result<Vec<_>>>()?;
        // With only files of modules or programs named, the log need not be of this machine's kernel.
        let is_by_name = |target: &TargetArg| matches!(target, TargetArg::Module(name) if name.to_str().is_some_and(is_module_name));
        let has_kernel =
            named.is_empty() || action.inputs.kernel.is_some() || action.targets.iter().any(is_by_name);
        if has_kernel {
            let kernel = inputs.target(&TargetArg::Kernel)?;
            if kernel.object().is_from_running_kernel() {
                let package = DebugPackage::of(kernel.index().image());
                terminal::warn(format_args!("the kernel's lines and variables need DWARF; {package}"));
            }
            named.insert(0, kernel);
        }
        Ok(Self { inputs, named: named.into(), has_kernel })
    }
}

impl<'a> Objects<'a> for LogObjects<'a> {
    fn named(&self) -> Vec<Target<'a>> {
        self.named.take()
    }

    fn module(&self, name: &str) -> Option<Target<'a>> {
        // A log must not choose the files to read.
        if !self.has_kernel || !is_module_name(name) {
            return None;
        }
        let found = self.inputs.target(&TargetArg::Module(name.into()));
        found.inspect_err(|error| terminal::warn(format_args!("{error:#}"))).ok()
    }
}

fn is_module_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// What is said on stderr at the end.
#[derive(Default)]
struct Summary {
    frames: usize,
    undecoded: BTreeMap<&'static str, usize>,
    other_release: Option<String>,
}

impl Summary {
    fn count(&mut self, part: &DecodedPart) {
        self.frames += part.frames.len();
        for reason in part.frames.iter().filter_map(|frame| frame.stack.as_ref().err()) {
            *self.undecoded.entry(reason.label()).or_default() += 1;
        }
        self.other_release = self.other_release.take().or_else(|| part.other_release.clone());
    }

    fn report(&self) {
        if let Some(release) = &self.other_release {
            terminal::warn(format_args!(
                "the log is of {release}, which is not the index's release; its frames were decoded because every size matches"
            ));
        }
        if self.frames == 0 {
            terminal::warn("the log has no frames, such as vfs_read+0x9c/0x330");
        } else if !self.undecoded.is_empty() {
            let reasons: Vec<_> =
                self.undecoded.iter().map(|(label, count)| format!("{count} {label}")).collect();
            let (count, total) =
                (self.undecoded.values().sum::<usize>(), terminal::counted(self.frames, "frame"));
            terminal::warn(format_args!("{count} of {total} not decoded: {}", reasons.join(", ")));
        }
    }
}
