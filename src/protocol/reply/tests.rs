//! Replies as models really write them, and properties that hold of any text.

use proptest::prelude::*;

use super::parser::{MAX_REPLY_BYTES, Parsed, parse};
use crate::events::{Action, Block, FileAction, FileEdit, Finish, QaVerdict, Signal};
use crate::protocol::lines::BOM;

fn file(path: &str, edit: FileEdit) -> Block {
    Block::Action(Action::File(FileAction {
        path: path.into(),
        edit,
    }))
}

fn write(path: &str, content: &str) -> Block {
    file(path, FileEdit::Write(content.into()))
}

fn run(command: &str) -> Block {
    Block::Action(Action::Run {
        command: command.into(),
    })
}

#[track_caller]
fn blocks(text: &str) -> Vec<Block> {
    let parsed = parse(text, Finish::Complete);
    assert_eq!(parsed.faults, [""; 0], "{text}");
    parsed.blocks
}

#[test]
fn a_write_is_read_however_it_is_dressed() {
    for text in [
        "ACTION: write\nPATH: \"a.py\"\nCONTENT: x = 1",
        "### Action: Write\n**Path**: `a.py`\n**Content:**\n```python\nx = 1\n```\nThat sets x.",
        "```\nACTION: write\nPATH:\na.py\nCONTENT:\nx = 1\n```\nAll set.",
        "1. **ACTION: write**\n   - PATH: a.py\n   - CONTENT:\n     x = 1\n   END_ACTION",
        "ACTION: write\nCONTENT: |\n  x = 1\nPATH: a.py\nend_action",
        "Action: I will now write it.\n\
         ACTION: write\nPATH: a.py\nCONTENT: ```py\nx = 1\n```\nend action",
        "ACTION: run\nCMD: rm a\n</think>ACTION: write\nPATH: a.py\nCONTENT: x = 1\nEND_ACTION",
        "ACTION: write\nPATH: b\nCONTENT:\nno\n</think>\n\
         ACTION: write\nPATH: a.py\nCONTENT: x = 1\nEND_ACTION",
        "I strip <think> tags.\nACTION: write\nPATH: a.py\nCONTENT: x = 1\nEND_ACTION\n\
         <thinking>\nACTION: done",
    ] {
        assert_eq!(blocks(text), [write("a.py", "x = 1\n")], "{text}");
    }
}

#[test]
fn a_body_is_only_text() {
    for body in [
        "```sh\nmake\n```\nthen\n```\nls\n```",
        "```\nmake\n```\nthen\n```sh\nls\n```",
        "env:\n  PATH: /bin\nCMD: none\nREASON: x",
        "action: delete\npath: x\n# end action\nend_action",
        "<think>\na\n</think>",
        "</think>\nVERDICT: accept\nPROPOSE_ROLE: x\nEND_ROLE",
        "Like so:\n```\nACTION: run\nCMD: ls\nEND_ACTION\n```",
        "Like so:\n\n    ACTION: run\n    CMD: ls",
    ] {
        let text = format!(
            "ACTION: write\nPATH: a.md\nCONTENT:\n{body}\nEND_ACTION\nACTION: run\nCMD: ls"
        );
        assert_eq!(
            blocks(&text),
            [write("a.md", &format!("{body}\n")), run("ls")]
        );
    }
}

#[test]
fn a_fence_round_a_markdown_file_is_taken_off() {
    let wrapped = "ACTION: write\nPATH: a.md\nCONTENT:\n```\n# A\n```sh\nls\n```\n```\nEND_ACTION";
    assert_eq!(blocks(wrapped), [write("a.md", "# A\n```sh\nls\n```\n")]);
}

#[test]
fn a_look_alike_does_not_start_a_field() {
    let edit = FileEdit::Replace {
        old: "new:\n  NEW: 1".into(),
        new: "path: 2".into(),
    };
    assert_eq!(
        blocks("ACTION: edit\nPATH: a\nOLD:\nnew:\n  NEW: 1\nNEW:\npath: 2\nEND_ACTION"),
        [file("a", edit)]
    );
}

#[test]
fn nothing_in_a_commands_heredoc_is_a_marker() {
    let heredoc = "cat > a <<'EOF'\nACTION: done\nEND_ACTION\nEOF";
    assert_eq!(
        blocks(&format!("ACTION: run\nCMD: {heredoc}\nEND_ACTION")),
        [run(heredoc)]
    );
}

#[test]
fn a_header_closes_a_block_without_a_body() {
    let text = "ACTION: read\nPATH: a\nLINES: 3-9\nACTION: run\nCMD: `ls`\n\n\
                Then we are finished.\nACTION: done";
    let read = Block::Action(Action::Read {
        path: "a".into(),
        lines: Some((3, 9)),
    });
    assert_eq!(
        blocks(text),
        [
            read,
            run("ls"),
            Block::Action(Action::Done { reason: "".into() })
        ]
    );
    let text = "Action: run\nACTION: run\nCMD: ls\n<think>\nACTION: done\n</think>\n\
                ACTION: run\nCMD: pwd\nVERDICT: pass";
    assert_eq!(
        blocks(text),
        [run("ls"), run("pwd"), Block::Verdict(QaVerdict::Accept)]
    );
}

#[test]
fn proposals_posts_and_signals() {
    let text = "Plan.\n```\nPROPOSE_ROLE: Data-Smith\nSOURCES: a b, c\n\
                PROMPT:\nModel: users\nBe kind.\nEND_ROLE\n```\n\
                PROPOSE_WORKFLOW: main\nDESCRIPTION: d\n```yaml\nstages: []\n```\nEND_WORKFLOW\n\
                PROPOSE_BRIEF:\nA clock.\nEND_BRIEF\nPOST: Question\nTO: QA\nWhy?\nEND_POST\n\
                PROPOSE_GATE: `make test`\n**VERDICT:** Reject - no tests";
    let parsed = parse(text, Finish::Unknown);
    let [
        Block::Role(role),
        workflow,
        brief,
        Block::Post(post),
        gate,
        verdict,
    ] = &parsed.blocks[..]
    else {
        panic!("{parsed:?}")
    };
    assert_eq!(&*role.name, "data_smith");
    assert_eq!(role.prompt.as_deref(), Some("Model: users\nBe kind."));
    assert_eq!(role.sources, ["a b".into(), "c".into()]);
    assert_eq!(
        *workflow,
        Block::Workflow {
            name: "main".into(),
            yaml: "stages: []\n".into()
        }
    );
    assert_eq!(*brief, Block::Brief("A clock.".into()));
    assert_eq!(&*post.kind, "question");
    assert_eq!(post.to.as_deref(), Some("qa"));
    assert_eq!(&*post.body, "Why?");
    assert_eq!(
        [gate, verdict],
        [
            &Block::Signal(Signal::Gate, "make test".into()),
            &Block::Verdict(QaVerdict::Revise)
        ]
    );
    assert_eq!(parsed.prose, "Plan.\nno tests");
}

#[test]
fn each_line_of_an_experiment_is_read_however_it_is_spelt() {
    for (name, signal) in [
        ("QUESTION", Signal::Question),
        ("Hypothesis", Signal::Hypothesis),
        ("- FINDING", Signal::Finding),
        ("Next question", Signal::NextQuestion),
        ("ANSWER_SO_FAR", Signal::AnswerSoFar),
        ("**Answer so far**", Signal::AnswerSoFar),
    ] {
        let expected = Block::Signal(signal, "the cache".into());
        assert_eq!(blocks(&format!("{name}: the cache")), [expected]);
    }
}

#[test]
fn a_fault_says_what_to_fix() {
    for (text, finish, expected) in [
        (
            "ACTION: copy\nPATH: a\nEND_ACTION",
            Finish::Complete,
            "use one of write",
        ),
        (
            "ACTION: write\nCONTENT:\npath: a\nEND_ACTION",
            Finish::Complete,
            "has no PATH",
        ),
        (
            "ACTION: write\nPATH: a\nCONTENT:\nACTION: mkdir\nPATH: b\nEND_ACTION",
            Finish::Complete,
            "runs into",
        ),
        (
            "ACTION: run\nCMD:\nEND_ACTION",
            Finish::Complete,
            "has no CMD",
        ),
        (
            "POST: note\nBODY:\nEND_POST",
            Finish::Complete,
            "has no BODY",
        ),
        (
            "ACTION: write\nPATH: a\nCONTENT:\nx\nACTION: run\nCMD: ls\nEND_ACTION",
            Finish::Complete,
            "runs into",
        ),
        (
            "ACTION: write\nPATH: a\nCONTENT:\nx\nEND_ACTION\ny\nEND_ACTION",
            Finish::Complete,
            "outside any block",
        ),
        (
            "ACTION: write\nPATH: a\nCONTENT: <<T\nx\nEND_ACTION",
            Finish::Complete,
            "a line `T`",
        ),
        ("ACTION: run\nCMD: rm -r a", Finish::Unknown, "not closed"),
        ("ACTION: run\nCMD: rm -r a", Finish::Truncated, "cut off"),
        (&"x".repeat(MAX_REPLY_BYTES + 1), Finish::Complete, "2 MiB"),
    ] {
        let faults = parse(text, finish).faults;
        assert!(
            matches!(&faults[..], [fault] if fault.contains(expected)),
            "{expected}: {faults:?}"
        );
    }
}

/// Lines that look like the protocol, mixed with arbitrary ones.
fn tricky(extra: &'static str) -> impl Strategy<Value = String> {
    let line = prop_oneof![
        "( |- |\\*\\*)?(ACTION: (run|write|edit|done)|END_ACTION|\
         PATH: a|CONTENT:|OLD:|new:|CMD: ls|POST: a|```|)",
        "\\PC{0,8}",
        extra,
    ];
    prop::collection::vec(line, 0..14)
        .prop_map(|lines| lines.into_iter().map(|line| line + "\n").collect())
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn line_endings_and_a_bom_change_nothing(
        text in tricky("</?think>|CMD: (cat )?<<A|A|PROPOSE_BRIEF"),
    ) {
        let windows = format!("{BOM}{}", text.replace('\n', "\r\n"));
        prop_assert_eq!(parse(&windows, Finish::Complete), parse(&text, Finish::Complete));
    }

    #[test]
    fn any_body_survives_the_explicit_form(body in tricky("</?think>|  THE_END_TAG")) {
        let text = format!(
            "ACTION: write\nPATH: a\nCONTENT: <<THE_END_TAG\n{body}THE_END_TAG\nEND_ACTION"
        );
        prop_assert_eq!(blocks(&text), [write("a", &body)]);
    }

    #[test]
    fn reasoning_is_never_executed(thought in tricky("VERDICT: accept")) {
        let closed = format!("<think>{thought}</think>\nACTION: run\nCMD: pwd");
        prop_assert_eq!(blocks(&closed), [run("pwd")]);
        prop_assert_eq!(blocks(&format!("<think>{thought}")), []);
        prop_assert_eq!(blocks(&format!("{thought}</think>\nNothing to do.")), []);
    }

    #[test]
    fn decoration_changes_nothing(
        margin in " {0,4}",
        bullet in "(- |\\* |## |1\\. )?",
        bold in "(\\*\\*|__|`)?",
        lower: bool,
        fence in "(```\n)?",
        body in "[a-z]{1,5}(\n {0,4}[a-z=(]{1,5}){0,3}",
    ) {
        let mark = |name: &str| {
            let name = if lower { name.to_lowercase() } else { name.into() };
            format!("{bullet}{bold}{name}{bold}")
        };
        let [action, path, content, end] = ["ACTION:", "PATH:", "CONTENT:", "END_ACTION"].map(mark);
        let text = format!("{fence}{action} write\n{path} a\n{content}\n{body}\n{end}\n{fence}");
        let text: String = text.lines().map(|line| format!("{margin}{line}\n")).collect();
        let expected = Parsed {
            blocks: vec![write("a", &format!("{body}\n"))],
            ..Parsed::default()
        };
        prop_assert_eq!(parse(&text, Finish::Unknown), expected);
    }
}
