//! What commands may read and write, and the backends that enforce it.

mod alias;
mod bubblewrap;
mod confinement;
mod landlock;
mod machine;
mod policy;
mod seatbelt;
mod view;

pub use self::alias::Alias;
pub use self::confinement::Sandbox;
pub(super) use self::landlock::LandlockRules;
pub use self::policy::{StandIn, create_private};
pub use self::view::{View, try_view_if_asked};
