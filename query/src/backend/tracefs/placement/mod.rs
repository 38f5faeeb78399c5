//! Where the probe for each site of a plan goes, and how a definition names that place.

mod ftrace;
mod function_starts;
mod kernel_returns;
mod program_returns;
mod spelling;

use self::ftrace::mark_unhookable;
pub(crate) use self::function_starts::adjust_function_start;
pub(crate) use self::kernel_returns::kernel_return_obstacle;
use self::program_returns::choose_returns;
pub(crate) use self::program_returns::needs_return_instruction;
pub(crate) use self::spelling::place_of;
use super::definition::ProbeKind;
use super::setup::Setup;
use crate::error::Result;
use crate::site::Site;
use crate::sites::ProbeRules;

/// Moves the `sites` of a plan off their obstacles, and chooses how a program's returns are seen.
/// `lacks_globals` tells whether a return probe at a site would miss a global that is wanted.
pub(crate) fn place_sites(
    setup: &Setup<'_>,
    mut sites: Vec<Site>,
    lacks_globals: impl Fn(&Site) -> Result<bool>,
) -> Result<Vec<Site>> {
    if setup.options.fprobes {
        mark_unhookable(setup.target, &mut sites)?;
    }
    let sites = setup.rules.avoid_obstacles(sites)?;
    if setup.mode.is_return && setup.mode.kind == ProbeKind::Uprobe {
        choose_returns(setup, sites, lacks_globals)
    } else {
        Ok(sites)
    }
}
