//! The list of commands in `clk --help`, grouped by task. clap has only one flat list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Set up",
        &["setup", "doctor", "providers", "configure", "init"],
    ),
    ("Give it work", &["backlog", "run", "loop", "kickoff"]),
    (
        "Watch and steer",
        &[
            "status", "web", "tui", "attach", "say", "approve", "stop", "resume",
        ],
    ),
    (
        "Review",
        &["runs", "replay", "verify", "experiments", "fork", "undo"],
    ),
    ("Plan before building", &["idea", "cast", "plan", "roles"]),
    ("Other", &["gc", "completions", "man"]),
];
const NAME_WIDTH: usize = 12;
const SUMMARY_WIDTH: usize = 84;

pub fn grouped(cli: Command) -> Command {
    let heading = *cli.get_styles().get_header();
    let name_style = *cli.get_styles().get_literal();
    let mut list = String::new();
    for (title, names) in GROUPS {
        writeln!(list, "{heading}{title}:{heading:#}").ok();
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default().to_string();
            let summary = textwrap::wrap(&about, SUMMARY_WIDTH);
            let summary = summary.join(&format!("\n   {:NAME_WIDTH$}", ""));
            let name = command.get_name();
            writeln!(
                list,
                "  {name_style}{name:NAME_WIDTH$}{name_style:#} {summary}"
            )
            .ok();
        }
        list.push('\n');
    }
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_is_in_one_group() {
        let cli = Cli::command();
        let mut all = Vec::from_iter(cli.get_subcommands().map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort();
        grouped.sort();
        assert_eq!(grouped, all);
    }
}
