//! Looking for a vmlinux or a module in the places where distributions and builds put them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use probedex_live::running;

use crate::args::{InputOptions, Root};
use crate::debuginfod;

/// They are tried in this order, after a `vmlinux` in the current folder. `{}` is the kernel's release.
const USUAL_KERNELS: [&str; 6] = [
    "/boot/vmlinux",
    "/boot/vmlinux-{}",
    "/usr/lib/debug/boot/vmlinux-{}",
    "/lib/modules/{}/build/vmlinux",
    "/usr/lib/debug/lib/modules/{}/vmlinux",
    "/usr/lib/debug/boot/vmlinux-{}.debug",
];

/// Where this machine has the file that is at `path` as seen from `root`.
pub fn under(root: &Root, path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    root.folder().unwrap_or(Path::new("/")).join(path.strip_prefix("/").unwrap_or(path))
}

/// The file that `-k` names, or else a vmlinux of the running kernel.
pub fn kernel(options: &InputOptions) -> Result<PathBuf> {
    let Some(named) = &options.kernel else { return running_kernel(&options.root) };
    let in_symfs = under(&options.root, named);
    let is_only_in_symfs = matches!(options.root, Root::Symfs(_)) && !named.exists() && in_symfs.exists();
    Ok(if is_only_in_symfs { in_symfs } else { named.clone() })
}

fn running_kernel(root: &Root) -> Result<PathBuf> {
    let (release, build_id) = (running::release().unwrap_or_default(), running::build_id());
    let is_symfs = matches!(root, Root::Symfs(_));
    let mut candidates = vec![if is_symfs { under(root, "vmlinux") } else { "vmlinux".into() }];
    candidates.extend(USUAL_KERNELS.map(|path| under(root, path.replace("{}", &release))));
    candidates.retain(|path| path.is_file());

    // Under `--symfs` the kernel can be another machine's, so any build will do.
    let takes_any_build = is_symfs || build_id.is_none();
    let is_running = |path: &Path| probedex_indexer::build_id(path).is_ok_and(|found| found == build_id);
    let found = candidates.iter().find(|path| takes_any_build || is_running(path)).cloned();
    if let Some(path) = found.or_else(|| debuginfod::fetch(build_id.as_ref()?)) {
        return Ok(path);
    }
    let others: String =
        candidates.iter().map(|path| format!(" ({} is of another build)", path.display())).collect();
    bail!("no vmlinux of the running kernel, {release}, is in the usual places{others}")
}

/// The file of the module `name`. This looks beside the vmlinux first, which covers a build tree and an
/// unpacked debug package.
pub fn module(options: &InputOptions, release: &str, name: &str) -> Option<PathBuf> {
    let modules = Path::new("lib/modules").join(release);
    let kernel_folder = kernel(options).ok()?.canonicalize().ok()?.parent()?.to_owned();
    let mut folders = vec![
        kernel_folder.join("..").join(&modules),
        under(&options.root, "usr/lib/debug").join(&modules),
        under(&options.root, &modules),
    ];
    let holds_modules = kernel_folder.ends_with(&modules) || kernel_folder.join("modules.order").exists();
    if holds_modules {
        folders.insert(0, kernel_folder);
    }
    folders.iter().find_map(|folder| probedex_indexer::find_module(folder, name))
}
