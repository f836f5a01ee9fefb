//! The HTTP API. docs/api.md is its manual, and scripts rely on its routes and names.

mod commands;
mod outcome;
mod queries;
pub mod session;
mod streams;
mod table;

use self::table::Table;
use super::shared::Routes;

pub fn routes() -> Routes {
    let mut table = Table::default();
    queries::add_to(&mut table);
    streams::add_to(&mut table);
    commands::add_to(&mut table);
    table.finish()
}
