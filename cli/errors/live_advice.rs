//! The flags that help with an error of `probedex-live`, which knows none itself.

use probedex_live::Error;
use probedex_live::builds::BuildError;

/// What to append to the message of `error`.
pub fn for_error(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref() {
        return match error {
            Error::NotMounted => Some(", or name its folder with --tracefs DIR".into()),
            Error::NameInUse { group, event } => Some(format!(
                "; pass -f for a numbered name, choose one with EVENT=, or remove it with --del {group}:{event}"
            )),
            _ => None,
        };
    }
    match error.downcast_ref()? {
        BuildError::UnreadableProgram { .. } => {
            Some("; say where the program is with --installed-as PATH".into())
        }
        BuildError::Rebuilt { probed_path, .. } => Some(format!(
            ", or pass --installed-as {} if the indexed build will be there when it is traced",
            probed_path.display()
        )),
        _ => None,
    }
}
