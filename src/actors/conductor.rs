//! The one actor that requests effects. All its thinking is the kernel's.

use anyhow::Result;

use super::member::{Context, Member};
use crate::{faults, kernel};

pub(super) struct Conductor;

impl Member for Conductor {
    fn settle(&mut self, cx: &mut Context) -> Result<()> {
        let drafts = kernel::decide(&cx.state);
        if !drafts.is_empty() {
            faults::point("conductor")?;
        }
        cx.resources.postbox.propose(cx.state.seq, drafts);
        Ok(())
    }
}
