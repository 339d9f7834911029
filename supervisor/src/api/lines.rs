//! Splits a stream into lines of bounded length.

use std::io;

use brood_protocol::api::{Error, ErrorCode, MAX_LINE_BYTES};
use bytes::{Bytes, BytesMut};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

/// An overlong line is an item, since an error would end the stream.
pub struct Lines(AnyDelimiterCodec);

type Decoded = io::Result<Option<Result<Bytes, Error>>>;

impl Default for Lines {
    fn default() -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES))
    }
}

impl Decoder for Lines {
    type Item = Result<Bytes, Error>;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Decoded {
        recover(self.0.decode(buffer))
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Decoded {
        recover(self.0.decode_eof(buffer))
    }
}

fn recover(decoded: Result<Option<Bytes>, AnyDelimiterCodecError>) -> Decoded {
    match decoded {
        Ok(line) => Ok(line.map(Ok)),
        Err(AnyDelimiterCodecError::Io(error)) => Err(error),
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
            let message =
                format!("a line is over the limit of {} MiB, and is ignored", MAX_LINE_BYTES >> 20);
            Ok(Some(Err(ErrorCode::LineTooLong.with(message))))
        }
    }
}
