//! The page's screens, as HTML. Their addresses are the page's own, under `/views`, and may change.
//!
//! The script acts on these attributes:
//!
//! | Attribute | Means |
//! |---|---|
//! | `data-post` | The form, or this button of it, sends its fields as JSON to that route of the API |
//! | `data-body` | What it sends beside them |
//! | `data-done`, `data-quiet` | What to say afterwards, with `{text}` for the answer's own; or to say nothing |
//! | `data-get` | The form's fields go into the address, and that of `data-without` leaves it |
//! | `data-then` | Go there afterwards. `{run}` stands for the run that was begun |
//! | `data-open`, `data-fill` | Open the dialog with that id, with these values in its fields |
//! | `data-key` | That key presses it. Inside a `data-scope`, only while the focus is there too |
//! | `data-stop` | `j` and `k` stop here |
//! | `data-load` | Load its content from there once it is in view |
//! | `data-keep` | While this value stays the same, an update leaves the element alone |

mod dialogs;
mod event;
mod forms;
mod history;
mod live;
mod morning;
mod night;
mod parts;
mod review;
mod routes;
mod runs;
pub mod shell;
mod subject;

pub use routes::{PAGES, routes};
