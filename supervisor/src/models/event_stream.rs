//! Bedrock's binary event stream, turned into the server-sent events that it wraps.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Buf, Bytes, BytesMut};
use serde_json::{Value, json};

use super::failure::Failure;

pub const MEDIA_TYPE: &str = "application/vnd.amazon.eventstream";

/// A frame's length, its headers' length, and a checksum of those two.
const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

#[derive(Default)]
pub struct Frames(BytesMut);

impl Frames {
    /// Takes the next piece of the stream, and gives the events of the frames that it completes.
    pub fn push(&mut self, piece: &[u8]) -> Result<Bytes, Failure> {
        self.0.extend_from_slice(piece);
        let damaged = || Failure::interrupted("its stream has a damaged frame");
        let mut events = Vec::new();
        while let Some(prelude) = self.0.get(..PRELUDE_BYTES) {
            let length = checked(prelude).ok_or_else(damaged)?.get_u32() as usize;
            if self.0.len() < length {
                break;
            }
            let data = event(&self.0.split_to(length)).ok_or_else(damaged)?;
            // A line break in JSON is only spacing, and here it would end the event.
            let data = data.into_iter().map(|it| if b"\r\n".contains(&it) { b' ' } else { it });
            events.extend(b"data: ".iter().copied().chain(data).chain(*b"\n\n"));
        }
        Ok(events.into())
    }
}

/// `bytes` without the checksum at their end, if that is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    (crc32fast::hash(content) == u32::from_be_bytes(*checksum)).then_some(content)
}

fn event(frame: &[u8]) -> Option<Vec<u8>> {
    let (prelude, rest) = checked(frame)?.split_at_checked(PRELUDE_BYTES)?;
    let (headers, payload) = rest.split_at_checked((&prelude[4..]).get_u32() as usize)?;
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    let Some(kind) = header(headers, ":exception-type").or(header(headers, ":error-code")) else {
        return BASE64_STANDARD.decode(payload["bytes"].as_str().unwrap_or_default()).ok();
    };
    let status = match kind {
        "validationException" => 400,
        "throttlingException" => 429,
        _ => 500,
    };
    let message = payload["message"].as_str().or(header(headers, ":error-message")).unwrap_or(kind);
    serde_json::to_vec(&json!({"error": {"status": status, "message": message}})).ok()
}

fn header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a str> {
    loop {
        let name_bytes = headers.try_get_u8().ok()?;
        let name = headers.split_off(..usize::from(name_bytes))?;
        let value_bytes = match headers.try_get_u8().ok()? {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            9 => 16,
            _ => headers.try_get_u16().ok()?,
        };
        let value = headers.split_off(..usize::from(value_bytes))?;
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(header: &str, value: &str, payload: &Value) -> Vec<u8> {
        let (name, size) = ([header.len() as u8], [7, 0, value.len() as u8]);
        let headers = [&name, header.as_bytes(), &size, value.as_bytes()].concat();
        let payload = payload.to_string().into_bytes();
        let sum = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
        let sizes = [16 + headers.len() + payload.len(), headers.len()];
        let prelude = sum(sizes.map(|it| (it as u32).to_be_bytes()).concat());
        sum([prelude, headers, payload].concat())
    }

    fn stream() -> Vec<u8> {
        let chunk = json!({"bytes": BASE64_STANDARD.encode("{\n}"), "p": "padding"});
        let refusal = json!({"message": "Wait."});
        [
            frame(":event-type", "chunk", &chunk),
            frame(":exception-type", "throttlingException", &refusal),
        ]
        .concat()
    }

    proptest! {
        #[test]
        fn the_events_are_the_same_however_the_stream_is_cut(size in 1..200usize) {
            let mut frames = Frames::default();
            let events = Vec::from_iter(stream().chunks(size).map(|it| frames.push(it).unwrap()));
            let error = r#"{"error":{"status":429,"message":"Wait."}}"#;
            prop_assert_eq!(events.concat(), format!("data: {{ }}\n\ndata: {error}\n\n").into_bytes());
        }

        #[test]
        fn any_damage_is_noticed(place in 0..stream().len(), bits in 1..=255u8) {
            let mut stream = stream();
            stream[place] ^= bits;
            prop_assert!(Frames::default().push(&stream).is_err());
        }
    }
}
