//! What to say of a command that may have failed because of where clk ran it.

use crate::events::{CommandReport, Text};
use crate::pattern::regex;

const READ_ONLY: &str = "The sandbox may have refused a write outside the project. The owner can \
    allow a folder with the setting sandbox.writable";
const CROSS_DEVICE: &str = "In a command's view of the project, a folder that was there before \
    cannot be renamed in one step. `mv` copes, and so does removing the folder first. The owner can \
    turn views off with sandbox.view=false";

/// For a command that ran in a sandbox.
pub fn hint(report: &CommandReport) -> Option<Text> {
    let refused_write = regex!(
        r"(?i)read-only file ?system|EROFS|(?:mkdir|creat|open|writ)[^\n]*/[^\n]*permission denied"
    );
    let refused_rename = regex!(r"(?i)cross-device link|EXDEV");
    if report.exit.is_success() {
        None
    } else if refused_write.is_match(&report.output) && !report.output.contains(".git/") {
        Some(READ_ONLY.into())
    } else {
        (report.is_in_view && refused_rename.is_match(&report.output)).then(|| CROSS_DEVICE.into())
    }
}
