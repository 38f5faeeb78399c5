//! What an index of a running kernel cannot say, and where to get the DWARF that can.

use std::fmt::{self, Display};

use probedex_schema::Image;

use super::suggestions::Suggestions;

/// The debug package of a kernel. It displays as the advice to install that, or to use debuginfod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugPackage(Option<Box<str>>);

impl DebugPackage {
    /// The distribution is told by the kernel's own banner, since an index can be asked on any machine.
    pub fn of(image: &Image) -> Self {
        let named = image.release.as_deref().zip(image.banner.as_deref());
        Self(named.and_then(|(release, banner)| package_name(release, banner)).map(Into::into))
    }
}

/// The banner's compiler names a distribution too, but so it does for a kernel that a user has built there.
fn package_name(release: &str, banner: &str) -> Option<String> {
    let is_tag = |part: &str| {
        let number = ["el", "fc", "amzn"].iter().find_map(|tag| part.strip_prefix(tag));
        number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
    };
    if banner.contains("debian-kernel@") {
        Some(format!("linux-image-{release}-dbg"))
    } else if banner.contains("-Ubuntu ") {
        Some(format!("linux-image-{release}-dbgsym"))
    } else if banner.contains("(geeko@") {
        Some(format!("kernel-{}-debuginfo", release.rsplit('-').next()?))
    } else if release.split('.').any(is_tag) {
        Some(format!("kernel-debuginfo-{release}"))
    } else {
        None
    }
}

impl Display for DebugPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let package = self.0.as_deref().unwrap_or("the kernel's debug package");
        write!(f, "install {package}, or name a debuginfod server in DEBUGINFOD_URLS")
    }
}

/// Why a value in a running kernel cannot be had without DWARF.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeedsDwarf {
    pub(crate) gap: Gap,
    /// What would have it.
    pub package: DebugPackage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// The kernel or the module has no BTF.
    Btf,
    /// BTF has no prototype for the function, or one that may be another function's.
    Prototype,
    /// The calling convention does not settle where the parameter is.
    Place,
    /// It is not a parameter. Those in the list have names that are close.
    Variable(Vec<String>),
}

impl Display for NeedsDwarf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match &self.gap {
            Gap::Btf => "there is no BTF for this code, so only raw fetches work without DWARF",
            Gap::Prototype => {
                "BTF has no prototype that is sure to be this code's, so only raw fetches and $retval:TYPE work without DWARF"
            }
            Gap::Place => "BTF does not settle where this parameter is, so it needs DWARF",
            Gap::Variable(_) => "it is not a parameter, and other variables need DWARF",
        };
        let similar = if let Gap::Variable(similar) = &self.gap { &similar[..] } else { &[] };
        write!(f, "{text}; {}{}", self.package, Suggestions(similar))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_is_that_of_whoever_built_the_kernel() {
        let cases = [
            (
                "6.1.0-9-amd64",
                "(debian-kernel@lists.debian.org) (gcc-12",
                Some("linux-image-6.1.0-9-amd64-dbg"),
            ),
            (
                "6.8.0-45-generic",
                "(buildd@lcy02) #45-Ubuntu SMP",
                Some("linux-image-6.8.0-45-generic-dbgsym"),
            ),
            ("5.14.0-427.el9_4.x86_64", "(mockbuild@host)", Some("kernel-debuginfo-5.14.0-427.el9_4.x86_64")),
            ("6.10.3-200.fc40.aarch64", "(mockbuild@host)", Some("kernel-debuginfo-6.10.3-200.fc40.aarch64")),
            ("6.4.0-150600.23-default", "(geeko@buildhost)", Some("kernel-default-debuginfo")),
            ("6.12.0.elephant", "(me@home) (gcc (Debian 12.2.0-14) 12.2.0", None),
        ];
        for (release, banner, expected) in cases {
            assert_eq!(package_name(release, banner).as_deref(), expected, "{release}");
        }
    }
}
