//! What to charge for a call, given what its provider says that it used.

use super::provider::Completion;
use crate::events::{Bill, Call, Finish, Prompt, Usage, estimate_tokens};

/// No tokenizer fits this many bytes of real text into a token. Four is usual.
const MOST_BYTES_PER_TOKEN: u64 = 32;

/// `reported`, with clk's estimate in place of a count that is missing or too low to be true.
pub fn believable(reported: Usage, prompt: &Prompt, reply: &str) -> Usage {
    let is_too_low = |count: u64, estimate: u64| {
        count == 0
            || count.saturating_mul(MOST_BYTES_PER_TOKEN) < estimate * Prompt::BYTES_PER_TOKEN
    };
    let mut usage = reported;
    if is_too_low(usage.input_tokens, prompt.estimated_tokens()) {
        usage.input_tokens = prompt.estimated_tokens();
        usage.estimated = true;
    }
    if is_too_low(usage.output_tokens, estimate_tokens(reply)) {
        usage.output_tokens = estimate_tokens(reply);
        usage.estimated = true;
    }
    if usage.estimated {
        let listed = prompt.model.price.map(|price| price.of(&usage));
        usage.cost = usage
            .cost
            .map(|stated| stated.max(listed.unwrap_or_default()));
    }
    usage
}

/// With no text to go by, only the provider knows how long the model reasoned.
pub fn of_empty_reply(completion: &Completion, call: &Call) -> Bill {
    let mut usage = completion.usage;
    if completion.finish == Finish::Truncated {
        usage.output_tokens = usage.output_tokens.max(call.max_output_tokens);
    } else if usage.estimated {
        return Bill::Unknown;
    }
    Bill::Reported(usage)
}
