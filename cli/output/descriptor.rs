//! Outputs such as `/dev/stderr` and `/dev/fd/3`, which name a file that is already open.
//!
//! On Linux these are symbolic links to the file itself. Treating one as any other link would replace
//! the log of a command such as `probedex … -o /dev/stderr 2>>log`.

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::Path;

use rustix::io::{Errno, FdFlags};

#[derive(Debug, PartialEq, Eq)]
enum Descriptor {
    Own(RawFd),
    OfAnotherProcess,
}

/// The open file that `path` names, ready to be added to, or `None` for an ordinary path.
pub fn open(path: &Path) -> io::Result<Option<File>> {
    match probedex_indexer::link_chain(path).find_map(|step| named_by(&step)) {
        Some(Descriptor::Own(number)) => duplicate_inherited(number).map(Some),
        Some(Descriptor::OfAnotherProcess) => File::options().append(true).open(path).map(Some),
        None => Ok(None),
    }
}

/// The usual names are known by their text, as they are to bash, since a small `/dev` lacks them.
fn named_by(path: &Path) -> Option<Descriptor> {
    if path == Path::new("/dev/stdout") {
        return Some(Descriptor::Own(1));
    } else if path == Path::new("/dev/stderr") {
        return Some(Descriptor::Own(2));
    }
    let number = path.file_name()?.to_str()?.parse().ok().filter(|&number: &RawFd| number >= 0)?;
    if path.parent()? == Path::new("/dev/fd") {
        return Some(Descriptor::Own(number));
    }
    let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
    if !(folder.starts_with("/proc") && folder.ends_with("fd")) {
        None
    } else if Path::new("/proc/self").canonicalize().is_ok_and(|own| folder.starts_with(own)) {
        Some(Descriptor::Own(number))
    } else {
        Some(Descriptor::OfAnotherProcess)
    }
}

/// A duplicate shares its position with the caller's descriptor, so what the caller writes next comes
/// after our output. Opening the path again would not do that, and fails for a socket.
fn duplicate_inherited(number: RawFd) -> io::Result<File> {
    // SAFETY: the number is not -1, and until the check below it is only given to F_GETFD, which
    // changes nothing and fails for a closed one. An inherited descriptor is never closed here.
    #[allow(unsafe_code)]
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    // Whatever this process opens for itself is closed on exec, and nothing that it inherited can be.
    if rustix::io::fcntl_getfd(descriptor)?.contains(FdFlags::CLOEXEC) {
        return Err(Errno::BADF.into());
    }
    descriptor.try_clone_to_owned().map(File::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_in_a_folder_of_descriptors_names_one() {
        for (path, expected) in [
            ("/dev/stderr", Some(Descriptor::Own(2))),
            ("/dev//fd/7", Some(Descriptor::Own(7))),
            ("/proc/self/fd/1", Some(Descriptor::Own(1))),
            ("/proc/thread-self/fd/1", Some(Descriptor::Own(1))),
            ("/dev/fd/-1", None),
            ("/proc/self/fdinfo/1", None),
            ("/tmp/3", None),
            ("3", None),
        ] {
            assert_eq!(named_by(Path::new(path)), expected, "{path}");
        }
    }
}
