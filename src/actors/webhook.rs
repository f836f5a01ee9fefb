//! Posting a notification in the form that the service behind a webhook takes.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};

use crate::events::settings::WebhookFormat;
use crate::projections::views::notifications::Notification;
use crate::text::abridged;

/// Discord takes 2,000 characters.
const DISCORD_BYTES: usize = 1900;

/// An address that is no URL, or a service that has refused the message: no retry would help.
#[derive(Debug, thiserror::Error)]
#[error("{0}; check briefing.webhook and briefing.format")]
pub struct Undeliverable(String);

pub async fn post(
    address: &str,
    format: WebhookFormat,
    notification: &Notification,
    timeout: Duration,
) -> Result<()> {
    let url =
        Url::parse(address).map_err(|error| Undeliverable(format!("it is no URL: {error}")))?;
    let (url, body) = request(url, format, notification);
    let client = reqwest::Client::builder().timeout(timeout).build()?;
    let response = client.post(url).json(&body).send().await;
    match response.and_then(reqwest::Response::error_for_status) {
        Ok(_) => Ok(()),
        Err(error) if let Some(status) = error.status().filter(is_final) => {
            Err(Undeliverable(format!("the webhook answered with {status}")).into())
        }
        // A webhook's address is its password.
        Err(error) => Err(error.without_url()).context("briefing.webhook failed"),
    }
}

fn is_final(status: &StatusCode) -> bool {
    status.is_client_error()
        && ![StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(status)
}

fn request(mut url: Url, format: WebhookFormat, notification: &Notification) -> (Url, Value) {
    let Notification { title, text, .. } = notification;
    let whole = format!("{title}\n{text}");
    let format = if format == WebhookFormat::Auto {
        format_of(&url)
    } else {
        format
    };
    let body = match format {
        WebhookFormat::Auto | WebhookFormat::Json | WebhookFormat::Slack => notification.json(),
        WebhookFormat::Discord => json!({
            // In a code block, a model's words are neither links nor markup.
            "content": format!("```\n{}\n```", abridged(&whole.replace("```", "'''"), DISCORD_BYTES)),
            "allowed_mentions": { "parse": [] },
        }),
        WebhookFormat::Telegram => {
            let chat = url.query_pairs().find(|(name, _)| name == "chat_id");
            json!({ "chat_id": chat.map(|(_, id)| id), "text": whole })
        }
        // It reads JSON only at its root.
        WebhookFormat::Ntfy => {
            let path = url.path().trim_end_matches('/').to_owned();
            let (root, topic) = path.rsplit_once('/').unwrap_or_default();
            url.set_path(root);
            json!({ "topic": topic, "title": title, "message": text })
        }
    };
    (url, body)
}

fn format_of(url: &Url) -> WebhookFormat {
    let path = url.path();
    let is_ntfy = url.host_str().is_some_and(|host| host.starts_with("ntfy."));
    // With a template in its address, ntfy reads the usual fields.
    let has_template = url
        .query_pairs()
        .any(|(name, _)| name == "tpl" || name == "template");
    if path.starts_with("/api/webhooks/") && !path.ends_with("/slack") {
        WebhookFormat::Discord
    } else if path.starts_with("/bot") && path.ends_with("/sendMessage") {
        WebhookFormat::Telegram
    } else if is_ntfy && !has_template {
        WebhookFormat::Ntfy
    } else {
        WebhookFormat::Json
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::projections::views::notifications::Kind;

    fn sent(address: &str, format: WebhookFormat, text: &str) -> (String, Value) {
        let notification = Notification {
            seq: Default::default(),
            at: Default::default(),
            run: Default::default(),
            kind: Kind::End,
            title: "Ended".to_owned(),
            text: text.to_owned(),
        };
        let (url, body) = request(Url::parse(address).unwrap(), format, &notification);
        (url.into(), body)
    }

    #[test]
    fn each_service_gets_its_own_fields_and_no_markup() {
        let auto = |address| sent(address, WebhookFormat::Auto, "<@all>");
        assert_eq!(
            auto("https://hooks.example/T1").1["text"],
            "Ended\n&lt;@all&gt;"
        );
        assert_eq!(
            auto("https://chat.example/api/webhooks/1/t/slack").1["title"],
            "Ended"
        );
        let telegram = json!({ "chat_id": "7", "text": "Ended\n<@all>" });
        assert_eq!(
            auto("https://bots.example/bot1:a/sendMessage?chat_id=7").1,
            telegram
        );
        let ntfy = json!({ "topic": "night", "title": "Ended", "message": "<@all>" });
        assert_eq!(
            auto("https://ntfy.example/night"),
            ("https://ntfy.example/".into(), ntfy.clone())
        );
        let own = sent(
            "https://own.example/push/night",
            WebhookFormat::Ntfy,
            "<@all>",
        );
        assert_eq!(own, ("https://own.example/push".into(), ntfy));

        let long = "``` @everyone ".repeat(200);
        let (_, discord) = sent(
            "https://chat.example/api/webhooks/1/t",
            WebhookFormat::Auto,
            &long,
        );
        let content = discord["content"].as_str().unwrap();
        assert!(content.len() <= 2000 && content.matches("```").count() == 2);
        assert_eq!(discord["allowed_mentions"], json!({ "parse": [] }));
    }
}
