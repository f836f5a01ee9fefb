//! The files that say what "passing" means, which agents may add to but not weaken.

mod conventions;
mod executed;
mod manifests;
mod measuring;
mod rules;
mod shell;

pub use self::conventions::{is_runner_setting, is_test};
pub(super) use self::executed::MAKEFILES;
pub(super) use self::manifests::is_real_test_script;
pub(super) use self::measuring::{Frozen, measuring_scripts};
pub use self::rules::{Protection, added_lines, first_lost_line};
