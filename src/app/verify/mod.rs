//! Checking a receipt against the repository: no model, key or log is needed.

mod bench;
mod claims;
mod rerun;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::logs::state_of;
use super::lookup::locate;
use super::observer::Observer;
use super::project::{LAST_RUN, Project};
use crate::actors::edits::read_text;
use crate::error::usage;
use crate::events::{CommitId, Status};
use crate::projections::files::RECEIPT;
use crate::projections::views::receipt::{Receipt, SCHEMA};
use crate::text::headline;

pub(super) use bench::Bench;
pub use claims::Claim;
pub(super) use rerun::suite_on;

/// What came of running a receipt's checks again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub is_true: bool,
    /// How the receipt says that its run ended.
    pub status: Option<Status>,
    pub base: CommitId,
    pub commit: CommitId,
    pub claims: Vec<Claim>,
}

/// The verdict, and then two lines for each claim.
impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.is_true { "true" } else { "FALSE" };
        let ending = self
            .status
            .map_or("unfinished".to_owned(), |status| status.to_string());
        let (base, commit) = (self.base.short(), self.commit.short());
        write!(
            f,
            "The receipt is {verdict}: {base} to {commit}, of a run that it calls {ending}"
        )?;
        for claim in &self.claims {
            let mark = if claim.holds { "ok   " } else { "FALSE" };
            write!(f, "\n  {mark} {}", headline(&claim.claim, 100))?;
            write!(f, "\n        {}", headline(&claim.found, 300))?;
        }
        Ok(())
    }
}

/// `name` is a receipt's file, or a run.
pub fn verify(project: &Project, name: &str, observer: &mut dyn Observer) -> Result<Verification> {
    let (place, name) = locate(project, name)?;
    let receipt = load(&place, &name)?;
    let claims = rerun::check(project, &receipt, observer)?;
    Ok(Verification {
        is_true: claims.iter().all(|claim| claim.holds),
        status: receipt.status,
        base: receipt.base,
        commit: receipt.commit,
        claims,
    })
}

fn load(project: &Project, name: &str) -> Result<Receipt> {
    let projected = project.dir.path(RECEIPT);
    let file = Path::new(name);
    if name == LAST_RUN && projected.is_file() {
        read(&projected)
    } else if name != LAST_RUN && (file.is_file() || name.ends_with(".json")) {
        read(file)
    } else if name == LAST_RUN && project.dir.runs()?.is_empty() {
        let hint = "name the receipt that came with the work: `clk verify receipt.json`";
        Err(usage("this project has no run, and so no receipt", hint))
    } else {
        Ok(Receipt::of(&state_of(&project.run(name)?.log())?))
    }
}

fn read(file: &Path) -> Result<Receipt> {
    let name = file.display();
    let hint = "give a run's id, or its .clk/state/receipt.json";
    let json = read_text(file)?.ok_or_else(|| usage(format!("there is no file {name}"), hint))?;
    let receipt: Receipt = serde_json::from_str(&json)
        .map_err(|error| usage(format!("{name} is not a receipt: {error}"), hint))?;
    if receipt.schema > SCHEMA {
        let message = format!(
            "{name} has schema {}, and this clk reads up to {SCHEMA}",
            receipt.schema
        );
        return Err(usage(message, "verify it with a newer clk"));
    }
    if receipt.base.is_empty() || receipt.commit.is_empty() {
        return Err(usage(
            format!("{name} is not a receipt: it names no base or no commit"),
            hint,
        ));
    }
    let mut files = receipt
        .pinned_files
        .iter()
        .chain(&receipt.uncommitted_files);
    let is_bad_part = |part: &str| matches!(&*part.to_lowercase(), "" | "." | ".." | ".git");
    if let Some(stray) = files.find(|file| file.path.split('/').any(is_bad_part)) {
        return Err(usage(
            format!("{name} has a file outside the project: {:?}", &*stray.path),
            hint,
        ));
    }
    Ok(receipt)
}
