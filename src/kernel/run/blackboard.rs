//! The posts that agents leave for each other and for the owner.

use std::collections::BTreeSet;

use crate::events::{AgentName, Digest, Post, PostDraft, Seq, Text};
use crate::kernel::task::Task;
use crate::protocol::commit_message::without_message;

/// Every post of the run, in order. A post wakes nobody unless it is a first-time question.
#[derive(Clone, Debug, Default)]
pub struct Blackboard {
    pub postings: Vec<Posting>,
    /// Stands for what each stage has said.
    said: BTreeSet<Digest>,
}

/// A post, with its place in the log.
#[derive(Clone, Debug)]
pub struct Posting {
    pub seq: Seq,
    pub post: Post,
    pub answered: bool,
}

impl Posting {
    /// Also the post's file name, less `.json`.
    pub fn id(&self) -> String {
        let draft = &self.post.draft;
        let title = draft.slug.as_ref().or(draft.title.as_ref());
        let name = title.unwrap_or(&draft.kind).to_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        format!(
            "{:06}-{:.20}-{:.32}",
            self.seq,
            self.post.author,
            words.join("-")
        )
    }

    pub fn is_open_question(&self) -> bool {
        self.post.draft.is_question() && !self.answered
    }

    pub fn is_for_owner(&self) -> bool {
        self.post.draft.to == Some(AgentName::owner())
    }
}

impl Blackboard {
    /// Whether the post's stage has said the same before.
    pub fn repeats(&self, post: &Post) -> bool {
        self.said.contains(&gist(post))
    }

    pub fn add(&mut self, seq: Seq, post: &Post) {
        for consumed in &post.draft.consumes {
            for earlier in &mut self.postings {
                if earlier.is_open_question() && earlier.id() == **consumed {
                    earlier.answered = true;
                }
            }
        }
        self.said.insert(gist(post));
        self.postings.push(Posting {
            seq,
            post: post.clone(),
            answered: false,
        });
    }

    pub fn mark_answered(&mut self, question: Seq) {
        let mut postings = self.postings.iter_mut();
        if let Some(posting) = postings.rfind(|posting| posting.seq == question) {
            posting.answered = true;
        }
    }

    /// The task's posts, the latest first.
    pub fn by<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a PostDraft> {
        let latest_first = self.postings.iter().rev();
        latest_first
            .take_while(|posting| posting.seq > task.start.seq)
            .filter(|posting| posting.post.task == *task.id())
            .map(|posting| &posting.post.draft)
    }

    /// All that the task's agent has said in words: its latest prose and its posts.
    pub fn remarks_of(&self, task: &Task) -> Text {
        self.words_of(task)
            .unwrap_or_else(|| "No reasons were given.".into())
    }

    /// The same, or `None` if it has said nothing.
    pub fn words_of(&self, task: &Task) -> Option<Text> {
        let prose = task
            .turn
            .reply
            .as_ref()
            .map(|reply| without_message(&reply.prose));
        let posts = self.by(task).map(|post| &*post.body);
        let texts = prose.as_deref().into_iter().chain(posts).map(str::trim);
        let parts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        (!parts.is_empty()).then(|| parts.join("\n").into())
    }
}

fn gist(post: &Post) -> Digest {
    Digest::of(format!(
        "{} {}",
        post.task.stage,
        post.draft.body.to_lowercase()
    ))
}
