//! The token, and the ticket that a new browser trades for it. Neither is ever written to a file.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use subtle::ConstantTimeEq;

/// Long enough for a browser to start on a busy machine.
const TICKET_LIFE: Duration = Duration::from_secs(60);

/// The secrets of one server's life.
pub struct Keys {
    token: String,
    /// With the moment at which it runs out.
    ticket: Mutex<Option<(String, Instant)>>,
}

impl Keys {
    pub fn new() -> Result<Self> {
        Ok(Self {
            token: secret()?,
            ticket: Mutex::new(None),
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn is_token(&self, given: &str) -> bool {
        are_equal(&self.token, given)
    }

    pub fn issue_ticket(&self) -> Result<String> {
        let ticket = secret()?;
        let mut kept = self.ticket.lock().unwrap_or_else(PoisonError::into_inner);
        *kept = Some((ticket.clone(), Instant::now() + TICKET_LIFE));
        Ok(ticket)
    }

    /// The token, once.
    pub fn redeem(&self, given: &str, now: Instant) -> Option<&str> {
        let mut kept = self.ticket.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, runs_out) = kept.take_if(|(ticket, _)| are_equal(ticket, given))?;
        (now < runs_out).then_some(self.token())
    }
}

fn secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn are_equal(secret: &str, given: &str) -> bool {
    secret.as_bytes().ct_eq(given.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_once_and_not_for_long_and_is_no_token() {
        let keys = Keys::new().unwrap();
        let now = Instant::now();
        assert_eq!(keys.redeem("", now), None);

        let ticket = keys.issue_ticket().unwrap();
        assert!(!keys.is_token(&ticket));
        assert_eq!(keys.redeem("a guess", now), None);
        assert_eq!(keys.redeem(&ticket, now), Some(keys.token()));
        assert_eq!(keys.redeem(&ticket, now), None);

        let ticket = keys.issue_ticket().unwrap();
        assert_eq!(keys.redeem(&ticket, Instant::now() + TICKET_LIFE), None);
    }
}
