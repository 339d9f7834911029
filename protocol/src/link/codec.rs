//! Length-prefixed bincode frames. This is the only module that knows the encoding.

use std::io::{self, Read, Write};
use std::marker::PhantomData;

use bincode::config::Config;
use bytes::{BufMut, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder};

pub const MAX_FRAME_BYTES: usize = 64 << 20;
const HEADER_BYTES: usize = size_of::<u32>();

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    #[error("malformed frame: {0}")]
    Malformed(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Decodes frames of `In`, and encodes any.
pub struct Codec<In>(PhantomData<fn() -> In>);

impl<In> Default for Codec<In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<In: DeserializeOwned> Decoder for Codec<In> {
    type Item = In;
    type Error = FrameError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<In>, FrameError> {
        let Some(&header) = buffer.first_chunk() else { return Ok(None) };
        let end = HEADER_BYTES + body_length(header)?;
        if buffer.len() < end {
            buffer.reserve(end - buffer.len());
            return Ok(None);
        }
        decode_body(&buffer.split_to(end)[HEADER_BYTES..]).map(Some)
    }
}

impl<In, Out: Serialize> Encoder<Out> for Codec<In> {
    type Error = FrameError;

    fn encode(&mut self, frame: Out, buffer: &mut BytesMut) -> Result<(), FrameError> {
        let start = buffer.len();
        buffer.put_bytes(0, HEADER_BYTES);
        let encoded = bincode::serde::encode_into_std_write(frame, &mut buffer.writer(), config())
            .map_err(|error| FrameError::Malformed(error.to_string()))
            .and_then(within_limit);
        let length = encoded.inspect_err(|_| buffer.truncate(start))?;
        buffer[start..][..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(())
    }
}

/// Reads exactly one frame, for processes that have no async runtime.
pub fn read_frame<T: DeserializeOwned>(mut stream: impl Read) -> Result<T, FrameError> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header)?];
    stream.read_exact(&mut body)?;
    decode_body(&body)
}

pub fn write_frame(mut stream: impl Write, frame: &impl Serialize) -> Result<(), FrameError> {
    let mut buffer = BytesMut::new();
    Codec::<()>::default().encode(frame, &mut buffer)?;
    Ok(stream.write_all(&buffer)?)
}

/// Without a limit, a forged inner length makes bincode allocate until the process aborts.
fn config() -> impl Config {
    bincode::config::standard().with_limit::<{ 2 * MAX_FRAME_BYTES }>()
}

fn body_length(header: [u8; HEADER_BYTES]) -> Result<usize, FrameError> {
    within_limit(u32::from_le_bytes(header) as usize)
}

fn within_limit(length: usize) -> Result<usize, FrameError> {
    if length > MAX_FRAME_BYTES { Err(FrameError::TooLarge(length)) } else { Ok(length) }
}

fn decode_body<T: DeserializeOwned>(body: &[u8]) -> Result<T, FrameError> {
    match bincode::serde::decode_from_slice(body, config()) {
        Ok((frame, used)) if used == body.len() => Ok(frame),
        Ok(_) => Err(FrameError::Malformed("bytes follow its end".into())),
        Err(error) => Err(FrameError::Malformed(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ToolOutput;
    use crate::link::{CallNumber, FromChild, ToChild};

    fn decode(body: &[u8]) -> Result<Option<FromChild>, FrameError> {
        let mut buffer = BytesMut::from(&(body.len() as u32).to_le_bytes()[..]);
        buffer.extend(body);
        Codec::default().decode(&mut buffer)
    }

    #[test]
    fn an_oversized_frame_is_refused_from_its_header() {
        let mut buffer = BytesMut::from(&u32::MAX.to_le_bytes()[..]);
        let refused = Codec::<FromChild>::default().decode(&mut buffer);
        assert!(matches!(refused, Err(FrameError::TooLarge(_))));
    }

    #[test]
    fn a_forged_inner_length_is_an_error_and_not_an_allocation() {
        let failed_with_huge_text = [1, 253, 255, 255, 255, 255, 255, 255, 255, 127];
        assert!(matches!(decode(&failed_with_huge_text), Err(FrameError::Malformed(_))));
    }

    #[test]
    fn a_snapshot_survives_the_link() {
        let (frame, mut bytes) = (ToChild::Snapshot(Box::default()), Vec::new());
        write_frame(&mut bytes, &frame).unwrap();
        assert_eq!(read_frame::<ToChild>(&bytes[..]).unwrap(), frame);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_any_split(texts: Vec<String>, step in 1..64usize) {
            let output = |text| FromChild::Output(CallNumber(7), ToolOutput::text(text));
            let sent: Vec<_> = texts.into_iter().map(output).collect();
            let mut bytes = Vec::new();
            sent.iter().for_each(|frame| write_frame(&mut bytes, frame).unwrap());

            let (mut buffer, mut received) = (BytesMut::new(), Vec::new());
            for piece in bytes.chunks(step) {
                buffer.extend(piece);
                while let Some(frame) = Codec::<FromChild>::default().decode(&mut buffer)? {
                    received.push(frame);
                }
            }
            prop_assert_eq!(received, sent);
        }
    }
}
