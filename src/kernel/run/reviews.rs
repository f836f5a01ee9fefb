//! What qa has said of the work.

use std::collections::BTreeMap;

use crate::events::{RequirementId, Text};

/// qa's say over the whole run.
#[derive(Clone, Debug, Default)]
pub struct Reviews {
    /// How often it has sent work back, in a review or in a stage of its own, since a requirement
    /// was last met for the first time.
    pub vetoes: u32,
    /// The reasons of all its vetoes in reviews, and all that it has found unmet.
    pub objections: Vec<Text>,
    /// What it said beside its verdict, when it last accepted.
    pub caveats: Option<Text>,
    /// What it made of the work as it stands. `None` until it has looked.
    pub opinion: Option<Opinion>,
    /// Its veto of work that has not changed since. Only an accept lifts that.
    pub standing_veto: Option<Text>,
    /// The requirements that its latest review found unmet, though no check does.
    pub unmet: BTreeMap<RequirementId, Text>,
}

impl Reviews {
    /// Its caveats, if they are about the work as it stands.
    pub fn standing_caveats(&self) -> Option<&Text> {
        let is_accepted = self.opinion == Some(Opinion::Accepted);
        self.caveats.as_ref().filter(|_| is_accepted)
    }
    pub fn remember(&mut self, objection: Text) {
        self.objections.retain(|earlier| *earlier != objection);
        self.objections.push(objection);
    }

    /// A later review is to see whether these have been mended.
    pub fn remember_unmet(&mut self) {
        for (id, why) in self.unmet.clone() {
            if !self.objections.iter().any(|said| said.contains(&*why)) {
                self.remember(format!("{id} is not met: {why}").into());
            }
        }
    }

    /// The work, or what is asked of it, has changed.
    pub fn forget_opinion(&mut self) {
        self.opinion = None;
        self.standing_veto = None;
        self.unmet.clear();
    }
}

/// How a review ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Opinion {
    Accepted,
    Vetoed(Text),
    /// qa gave no verdict, which is no veto.
    Abstained,
}
