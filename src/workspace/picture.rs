//! A picture as the log holds it, and as an agent is shown it.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;

use super::rejection::Rejection;
use crate::events::{ApplierOutcome, Image};

/// The strictest service takes 5 MB of Base64, and 8000 pixels a side.
const MAX_BYTES: usize = 3_750_000;
const MAX_PIXELS: usize = 8000;

/// `None` if the content is not a picture of a kind that models and browsers take.
pub fn encode(content: &[u8]) -> Option<Image> {
    let media_type = match imagesize::image_type(content).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        _ => return None,
    };
    Some(Image {
        media_type: media_type.into(),
        data: BASE64_STANDARD.encode(content).into_bytes().into(),
    })
}

pub(super) fn show(name: &str, content: &[u8]) -> Option<ApplierOutcome> {
    let image = encode(content)?;
    let size = imagesize::blob_size(content).ok()?;
    let text = format!(
        "{name} is a picture of {} by {} pixels.",
        size.width, size.height
    );
    if content.len() > MAX_BYTES || size.width.max(size.height) > MAX_PIXELS {
        let limits = format!("{MAX_BYTES} bytes and {MAX_PIXELS} pixels a side");
        return Some(
            Rejection::new(format!(
                "{text} Make a smaller one: the limits are {limits}."
            ))
            .into(),
        );
    }
    Some(ApplierOutcome::SawImage {
        text: text.into(),
        image,
    })
}
