//! The line that `--add` and `--list` print for a probe, in perf's form.

use crate::output::terminal::printable;

/// `  probe:vfs_read       (on vfs_read in TARGET with count)` and a line end.
pub fn probe_line(
    group: &str,
    event: &str,
    place: &str,
    target: Option<&str>,
    arguments: &[String],
) -> String {
    let mut line = format!("  {:<20} (on {place}", format!("{group}:{event}"));
    if let Some(target) = target {
        line.extend([" in ", target]);
    }
    if !arguments.is_empty() {
        line.extend([" with ", &arguments.join(" ")]);
    }
    format!("{})\n", printable(&line))
}
