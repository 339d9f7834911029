//! JavaScript writes half a surrogate pair when it cuts a string. JSON allows that and serde refuses
//! the whole message, so its sender would wait for ever.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

/// The bytes of `\uXXXX`.
const ESCAPE: usize = 6;

/// Lines of JSON, with U+FFFD for each such half.
pub fn mended(json: impl AsyncRead + Unpin) -> impl AsyncRead + Unpin {
    StreamReader::new(FramedRead::new(json, Mender))
}

struct Mender;

impl Decoder for Mender {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, json: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let mut at = 0;
        while at < json.len() {
            at = memchr::memchr(b'\\', &json[at..]).map_or(json.len(), |found| at + found);
            let rest = &mut json[at..];
            // The other half may still be on its way.
            if rest.len() < 2 * ESCAPE && !rest.contains(&b'\n') {
                break;
            }
            at += match (unit(rest), rest.get(ESCAPE..).and_then(unit)) {
                (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
                (Some(0xD800..=0xDFFF), _) => {
                    rest[..ESCAPE].copy_from_slice(br"\ufffd");
                    ESCAPE
                }
                _ => 2,
            };
        }
        Ok((at > 0).then(|| json.split_to(at).freeze()))
    }

    fn decode_eof(&mut self, json: &mut BytesMut) -> io::Result<Option<Bytes>> {
        Ok(self.decode(json)?.or_else(|| (!json.is_empty()).then(|| json.split().freeze())))
    }
}

fn unit(json: &[u8]) -> Option<u16> {
    let digits = json.get(..ESCAPE)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn any_utf16_in_any_pieces_reads_as_its_lossy_text(
            units in prop::collection::vec(prop::sample::select(vec![0xD83Du16, 0xDE00, 0x5C, 0x75, 0xE9]), 0..12),
            piece in 1..20usize,
        ) {
            let escape = |&unit: &u16| match unit {
                0x5C => r"\\".to_owned(),
                0x75 => "u".to_owned(),
                _ => format!("\\u{unit:04x}"),
            };
            let line = format!("\"{}\"\n", units.iter().map(escape).collect::<String>());
            let (mut waiting, mut read) = (BytesMut::new(), Vec::new());
            for bytes in line.as_bytes().chunks(piece) {
                waiting.extend(bytes);
                read.extend(Mender.decode(&mut waiting)?.unwrap_or_default());
            }
            prop_assert_eq!(serde_json::from_slice::<String>(&read)?, String::from_utf16_lossy(&units));
        }
    }
}
