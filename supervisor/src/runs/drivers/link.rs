//! The supervisor's end of the link to one of brood's own processes.

use brood_protocol::api::ErrorCode;
use brood_protocol::link::{Codec, FrameError, FromChild, VERSION};
use futures_util::StreamExt;
use tokio_util::codec::Framed;

use super::Ending;
use crate::launcher::Stream;
use crate::runs::life::outcome::Outcome;

/// Most frames are small, and a thousand runs pay for this a thousand times.
const BUFFER_BYTES: usize = 1024;

pub type Link<'a> = Framed<&'a mut dyn Stream, Codec<FromChild>>;

impl From<FrameError> for Ending {
    fn from(error: FrameError) -> Self {
        match error {
            FrameError::Io(_) => Self::LinkClosed,
            FrameError::TooLarge(_) | FrameError::Malformed(_) => Self::breach(error),
        }
    }
}

pub fn over(stream: &mut dyn Stream) -> Link<'_> {
    Framed::with_capacity(stream, Codec::default(), BUFFER_BYTES)
}

pub async fn receive(link: &mut Link<'_>) -> Result<FromChild, Ending> {
    match link.next().await.ok_or(Ending::LinkClosed)?? {
        FromChild::Failed(reason) => {
            Err(Outcome::from(ErrorCode::ChildFailed.with(format!("its process failed: {reason}")))
                .into())
        }
        FromChild::OtherVersion { version } => {
            let problem = format!(
                "its process speaks version {version} of the link, and this brood {VERSION}; \
                 install the same brood in both places"
            );
            Err(Outcome::from(ErrorCode::UnsupportedVersion.with(problem)).into())
        }
        frame => Ok(frame),
    }
}
