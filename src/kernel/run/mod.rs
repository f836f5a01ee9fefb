//! What is known of a run: its [`State`], and the parts that it is made of.

mod blackboard;
pub(super) mod budget;
mod exchanges;
mod experiment;
mod gate_state;
mod keepsakes;
mod owner_input;
mod phase;
mod proof_state;
mod providers;
mod readings;
mod refinement;
mod reviews;
mod spending;
mod stage_graph;
mod standing;
mod state;
mod test_progress;

pub use blackboard::Posting;
pub use exchanges::{Exchange, RecoveryTrigger, Streak, TurnMark};
pub use experiment::{Experiment, Fate};
pub use gate_state::{GateResult, TestCommandSearch};
pub use keepsakes::KeptFrom;
pub use phase::{Lifecycle, RunPhase};
pub use proof_state::{Dispute, RequirementState, Visibility};
pub use readings::{Confirmation, Estimate, Number, Reading};
pub use reviews::Opinion;
pub use spending::Spend;
pub use stage_graph::{Progress, StageState};
pub use standing::Standing;
pub use state::State;
