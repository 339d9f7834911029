//! The images that models take.

use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use brood_protocol::{Content, ToolOutput};

/// As base64 this is 5 MiB, which is the most that every model API takes.
const MAX_IMAGE_BYTES: u64 = 3840 << 10;

/// As base64, in all the results of one turn, or all the attachments of one run.
pub const MAX_MESSAGE_IMAGE_BYTES: usize = 64 << 20;

/// The media type of an image that models take, from its first twelve bytes.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// An image as models take it.
pub fn image(file: impl Read, media_type: &str) -> io::Result<ToolOutput> {
    let mut bytes = Vec::new();
    if file.take(MAX_IMAGE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_IMAGE_BYTES {
        return Err(io::Error::other("the image is over 3.75 MiB. Read a smaller copy"));
    }
    let data = BASE64_STANDARD.encode(bytes);
    let content = vec![Content::Image { media_type: media_type.into(), data }];
    Ok(ToolOutput { content, is_error: false })
}
