//! One exchange with a server, bounded in size and in time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::{FutureExt, StreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, Url};
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::Finish;
use super::dialects::{Flow, Reader};
use super::draft::Draft;
use super::endpoint::Endpoint;
use super::event_stream::{self, Frames};
use super::failure::{Failure, Kind};
use crate::base::http as base;
use crate::base::json::shape;

const MAX_EVENT_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// A dead HTTP/2 connection would otherwise take each retry too.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How long what follows a whole reply is waited for: its usage, and the end of the body.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(5);

/// A model that hides its reasoning sends nothing while it thinks.
pub const UNSEEN_REASONING_FACTOR: u32 = 6;

/// For requests to `url` on behalf of a provider.
pub fn client_builder(
    url: &Url,
    Endpoint { name, config, .. }: &Endpoint,
) -> Result<ClientBuilder, Failure> {
    let builder = base::client_builder(url);
    let Some(file) = &config.ca_file else { return Ok(builder) };
    let invalid = |problem| Failure::fatal(format!("`providers.{name}.ca_file`: {problem}"));
    Ok(builder.tls_certs_merge(base::certificates(file).map_err(invalid)?))
}

pub fn client(url: &Url, endpoint: &Endpoint) -> Result<Client, Failure> {
    let builder = client_builder(url, endpoint)?.http2_keep_alive_interval(PING_INTERVAL);
    builder.build().map_err(|error| Failure::fatal(root_cause(&error.without_url())))
}

/// Sends a request, and gives its response if that is a success.
pub async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    let response = open(request).await?;
    if response.status().is_success() { Ok(response) } else { Err(refusal(response).await.0) }
}

/// The same, whatever its status.
pub async fn open(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(|error| {
        let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let kind = if error.is_connect() { Kind::Unreachable } else { Kind::Interrupted };
        let cause = root_cause(&error.without_url());
        if cause.starts_with("invalid peer certificate") {
            return Failure::fatal(format!(
                "{origin} has an {cause}; if a private CA signed it, set the provider's `ca_file`"
            ));
        }
        Failure::new(kind, format!("no answer from {origin}: {cause}"))
    })
}

/// What went wrong, and the body that says so.
pub async fn refusal(mut response: Response) -> (Failure, String) {
    let status = response.status();
    if let Some(target) = header(response.headers(), LOCATION.as_str())
        && status.is_redirection()
    {
        let problem = format!("it redirects to {target}; if that is right, set `base_url` to it");
        return (Failure::fatal(problem), String::new());
    }
    let body = text(&mut response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let mut failure = Failure::of_response(status.as_u16(), &body);
    if failure.kind == Kind::Unavailable
        && header(response.headers(), "x-should-retry") == Some("false")
    {
        failure.kind = Kind::Fatal;
    }
    failure.retry_after = retry_after(response.headers()).or(failure.retry_after);
    (failure, body)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let precise = header(headers, "retry-after-ms").and_then(seconds).map(|it| it / 1000);
    precise.or_else(|| {
        let value = header(headers, RETRY_AFTER.as_str())?;
        let date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
        seconds(value).or_else(date)
    })
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

pub async fn text(response: &mut Response, max_bytes: usize) -> Result<String, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| cut(&error.without_url()))? {
        if body.len() + chunk.len() > max_bytes {
            return Err(too_long(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

/// Sends a request, and folds the events of its response into `draft`.
pub async fn stream(
    request: RequestBuilder,
    reader: &mut dyn Reader,
    draft: &mut Draft<'_>,
    idle_timeout: Duration,
) -> Result<Finish, Failure> {
    let deadline = Instant::now() + idle_timeout;
    let opened = async {
        let response = send(request).await?;
        let media_type = header(response.headers(), CONTENT_TYPE.as_str()).unwrap_or_default();
        if media_type.starts_with("application/json") || media_type.starts_with("text/html") {
            let (failure, _) = refusal(response).await;
            let message = format!("its reply is not an event stream: {}", failure.message);
            return Err(Failure { message, ..failure });
        }
        Ok(response)
    };
    let response = timeout_at(deadline, opened).await.map_err(|_| stalled(idle_timeout))??;
    // Azure reports a rate limit inside the stream, and its delay in the headers.
    let asked = retry_after(response.headers());
    let read = read_events(response, reader, draft, deadline, idle_timeout).await;
    read.map_err(|failure| Failure { retry_after: failure.retry_after.or(asked), ..failure })
}

async fn read_events(
    response: Response,
    reader: &mut dyn Reader,
    draft: &mut Draft<'_>,
    mut deadline: Instant,
    idle_timeout: Duration,
) -> Result<Finish, Failure> {
    let is_framed = header(response.headers(), CONTENT_TYPE.as_str())
        .is_some_and(|it| it.starts_with(event_stream::MEDIA_TYPE));
    let (mut body, mut frames) = (response.bytes_stream(), is_framed.then(Frames::default));
    let unparsed = AtomicUsize::new(0);
    let mut events = SseByteStream::new((&mut body).map(|chunk| {
        let chunk = chunk.map_err(|error| cut(&error.without_url()))?;
        let so_far = unparsed.fetch_add(chunk.len(), Ordering::Relaxed);
        match &mut frames {
            _ if so_far > MAX_EVENT_BYTES => Err(too_long(MAX_EVENT_BYTES)),
            Some(frames) => frames.push(&chunk),
            None => Ok(chunk),
        }
    }));
    let mut finish = None;
    let broken = loop {
        // Events that are already buffered never make this task wait by themselves.
        tokio::task::coop::consume_budget().await;
        let event = match timeout_at(deadline, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Ok(Some(Err(sse_stream::Error::Body(error)))) => {
                break error.downcast().map_or_else(|other| cut(&*other), |failure| *failure);
            }
            Ok(Some(Err(error))) => {
                break Failure::interrupted(format!("its stream is malformed: {error}"));
            }
            Ok(None) => break ended_early(),
            Err(_) => break stalled(idle_timeout),
        };
        unparsed.store(0, Ordering::Relaxed);
        let extent = draft.extent();
        let flow = match event.data.as_deref().map(str::trim) {
            Some(data) if !data.is_empty() && event.event.as_deref() != Some("ping") => {
                shape::check_values(data.as_bytes())
                    .map_err(|excess| Failure::fatal(format!("it sent an event {excess}")))?;
                reader.read(data, draft)?
            }
            _ => Flow::More,
        };
        draft.check_size()?;
        let now = Instant::now();
        match flow {
            Flow::Ended(last) => {
                finish = finish.or(last);
                break ended_early();
            }
            // A later "stop" does not undo a limit.
            Flow::Finished(reason)
                if finish.is_none_or(|it| it == Finish::Done && it != reason) =>
            {
                finish = Some(reason);
                deadline = now + idle_timeout.min(TRAILER_TIMEOUT);
            }
            _ if draft.extent() > extent && draft.is_reasoning_unseen() => {
                deadline = now + idle_timeout * UNSEEN_REASONING_FACTOR
            }
            _ if draft.extent() > extent => deadline = now + idle_timeout,
            _ if now >= deadline => break stalled(idle_timeout),
            _ => {}
        }
    };
    drop(events);
    let finish = finish.ok_or(broken)?;
    // A connection returns to the pool only once its response has been read to the end.
    if !matches!(body.next().now_or_never(), Some(None)) {
        tokio::spawn(timeout(TRAILER_TIMEOUT, body.take(16).count()));
    }
    Ok(finish)
}

pub fn stalled(idle_timeout: Duration) -> Failure {
    let limit = humantime::format_duration(idle_timeout);
    Failure::interrupted(format!(
        "timed out after {limit} with nothing from the model; if it is only slow, raise the \
         provider's `idle_timeout`"
    ))
}

pub fn ended_early() -> Failure {
    Failure::interrupted("its stream ended before the reply did")
}

fn cut(error: &dyn std::error::Error) -> Failure {
    Failure::interrupted(format!("its stream was cut: {}", root_cause(error)))
}

fn too_long(max_bytes: usize) -> Failure {
    Failure::fatal(format!("it sent more than {} KiB in one piece", max_bytes >> 10))
}

pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
