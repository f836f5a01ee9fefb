//! Loose YAML, the errors that it can get, and the check of the graph.

use proptest::prelude::*;

use super::limits::MAX_STAGES;
use super::{check, parse, render, unsupported_keys};
use crate::events::{Stage, StageId, Workflow};

#[test]
fn loose_yaml_is_read_and_rendered_back() {
    let yaml = "\u{feff}name: ../My Flow\r\nstages:\r\n\
        - {id: 1, agent: Data-Smith, validation: true, rounds: 2}\r\n\
        - {id: wrap up, depends_on: 1, inputs: ~, objective: \"a: b\\n\", \
        rounds: 3, colour: red}\r\n";
    let workflow = parse(yaml, "x").unwrap();
    let [first, second] = &workflow.stages[..] else {
        panic!("{workflow:?}")
    };
    assert_eq!(&*workflow.name, "my_flow");
    assert_eq!(&*first.agent, "data_smith");
    assert_eq!(first.validation.as_deref(), Some("true"));
    assert_eq!(&*second.id, "wrap_up");
    assert_eq!(&*second.agent, "engineer");
    assert_eq!(second.depends_on, [StageId::new("1")]);
    assert_eq!(parse(&render(&workflow), "y"), Ok(workflow));
    assert_eq!(unsupported_keys(yaml), ["colour", "rounds"]);
}

#[test]
fn json_may_hold_an_escaped_emoji() {
    let workflow = parse(r#"{"description": "\ud83d\ude00"}"#, "x").unwrap();
    assert_eq!(&*workflow.description, "😀");
}

#[test]
fn a_stage_may_merge_in_an_anchor() {
    let workflow = parse("d: &d {agent: qa}\nstages: [{<<: *d}]", "x").unwrap();
    assert_eq!(&*workflow.stages[0].id, "qa");
}

#[test]
fn errors_name_the_stage_and_the_fix() {
    let bomb = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    for (yaml, expected) in [
        ("", "no stages"),
        ("just words", "must be a mapping"),
        ("stages: [{id: a}, {id: a}]", "two stages have the id `a`"),
        (
            "stages: [{id: build}, {id: b, depends_on: biuld}]",
            "did you mean `build`?",
        ),
        ("stages: [{id: a, depends_on: a}]", "`a` depends on itself"),
        (
            "stages: [{id: z, depends_on: a}, {id: a, depends_on: b}, {id: b, depends_on: a}]",
            "(a -> b -> a)",
        ),
        ("stages: [{id: ../a}]", "cannot be a stage id"),
        (
            "stages: [{id: a, validation: [ -f x ]}]",
            "`validation` of stage `a`",
        ),
        (&"[".repeat(1 << 20), "nested"),
        (&bomb, "aliases"),
    ] {
        let error = parse(yaml, "x")
            .and_then(|workflow| check(&workflow))
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn graph(needs: &[Vec<usize>]) -> Workflow {
    let id = |place: &usize| StageId::new(place.to_string());
    let stage = |(place, needs): (usize, &Vec<usize>)| Stage {
        id: id(&place),
        depends_on: needs.iter().map(id).collect(),
        ..Stage::default()
    };
    Workflow {
        stages: needs.iter().enumerate().map(stage).collect(),
        ..Workflow::default()
    }
}

#[test]
fn the_longest_chain_needs_no_deep_stack() {
    let needs: Vec<Vec<_>> = (1..=MAX_STAGES)
        .map(|next| (next..MAX_STAGES).take(1).collect())
        .collect();
    assert_eq!(check(&graph(&needs)), Ok(()));
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn a_graph_passes_exactly_if_every_stage_can_run(
        needs in prop::collection::vec(prop::collection::vec(0..6_usize, 0..2), 6)
    ) {
        let mut done = [false; 6];
        for stage in (0..6).cycle().take(36) {
            done[stage] = needs[stage].iter().all(|need| done[*need]);
        }
        prop_assert_eq!(check(&graph(&needs)).is_ok(), done == [true; 6]);
    }
}
