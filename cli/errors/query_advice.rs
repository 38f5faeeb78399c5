//! The flags that help with an error or a reason of `probedex-query`, which knows none itself.

use probedex_query::{BootError, Error, Home, ReturnAddress, SiteReason, Unavailable, shortlist};

/// The message of `error` with the flags that help, if it is one of the library's and there are any.
pub fn message(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(boot) = error.downcast_ref() {
        return match boot {
            BootError::NoReturnSuffix | BootError::Group(_) => Some(format!("{error}; use --format cmdline")),
            BootError::ParameterTooLong { .. } => Some(format!("{error}, or use --bootconfig")),
            _ => None,
        };
    }
    Some(match error.downcast_ref()? {
        Error::AmbiguousModule(_) => format!("{error}; name the file with -m PATH"),
        Error::InAnotherObject { name, object, homes } => {
            let homes: Vec<String> = homes.iter().map(how_to_reach).collect();
            format!("{name} is not in {object}; it is in {}", shortlist(&homes, Home::SHOWN))
        }
        Error::OnlyInlined { .. } => format!("{error}, and --no-inlines leaves those out"),
        Error::NotInside(place) => format!("no site of {place} is inside a function that --in matches"),
        Error::NoSuchParameter(place) => format!("{place} has no parameter of the type that --with names"),
        Error::NoParameterType(_) => format!("{error}; add one, as in --with 'struct sk_buff *'"),
        Error::NoSource(_) => format!("{error}; name its tree with -s DIR"),
        Error::MatchesHaveNoCode { .. } => format!("{error}; -L shows the lines that take a probe"),
        Error::SourceChanged(_) => format!("{error}, or name the right tree with -s DIR"),
        Error::SourceIsNewer(_) => format!("{error}, or name an unchanged copy of the tree with -s DIR"),
        Error::TooManySites { sites, .. } => format!("{error}, or pass --max-probes {sites}"),
        Error::NoSiteLeft { skipped, .. } if skipped.iter().any(|site| is_unsafe_tail_call(site.reason)) => {
            format!("{error}; --uretprobe gives an r: probe all the same")
        }
        Error::Argument { reason, .. } => format!("{error}{}", for_reason(reason)),
        _ => return None,
    })
}

/// What to append to the text of `reason`.
pub fn for_reason(reason: &Unavailable) -> &'static str {
    if *reason == Unavailable::NoAnchor { " (for a lone module, name its kernel with -k)" } else { "" }
}

/// The text of `reason`, with the flag that helps.
pub fn reason_text(reason: &Unavailable) -> String {
    reason.to_string() + for_reason(reason)
}

fn is_unsafe_tail_call(reason: SiteReason) -> bool {
    matches!(reason, SiteReason::TailCall(address) if address != ReturnAddress::Replaceable)
}

fn how_to_reach(home: &Home) -> String {
    match home {
        Home::Vmlinux => format!("{home} (leave out -m)"),
        Home::Module(name) => format!("{home} (add -m {name})"),
    }
}
