//! What went wrong with a request, and whether trying again could help.

use std::time::Duration;

use serde_json::Value;

use crate::secrets;

const MAX_MESSAGE_CHARS: usize = 1000;

/// No API has a code for this that the others share.
const OVERFLOW_PHRASES: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "input is too long",
    "maximum prompt length",
    "prompt is too long",
    "reduce the length of the messages",
    "request_too_large",
];

/// How an error inside a stream, which has no status, says that it will pass.
const TRANSIENT_PHRASES: &[&str] =
    &["overloaded", "rate_limit", "server_error", "api_error", "timeout_error", "unavailable"];

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    /// Holds no secret and no control character.
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Transient,
    Unauthenticated,
    NotFound,
    Overflow,
    Fatal,
}

impl Failure {
    pub fn new(kind: Kind, message: impl AsRef<str>) -> Self {
        // Masked first, since half a key would no longer be recognized.
        let masked = secrets::mask(message.as_ref().trim());
        let shown = masked.chars().take(MAX_MESSAGE_CHARS);
        let message = shown.map(|it| if it.is_control() { ' ' } else { it }).collect();
        Self { kind, message, retry_after: None }
    }

    pub fn fatal(message: impl AsRef<str>) -> Self {
        Self::new(Kind::Fatal, message)
    }

    pub fn transient(message: impl AsRef<str>) -> Self {
        Self::new(Kind::Transient, message)
    }

    /// A response that is not the one asked for.
    pub fn of_response(status: u16, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let json = json.get(0).unwrap_or(&json);
        Self::of_error(Some(status), json.get("error").unwrap_or(json))
    }

    /// An error object inside a stream.
    pub fn of_event(error: &Value) -> Self {
        Self::of_error(error["code"].as_u64().and_then(|code| code.try_into().ok()), error)
    }

    fn of_error(status: Option<u16>, error: &Value) -> Self {
        let whole = error.to_string();
        let lowercase = whole.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
        let kind = match status {
            // A 429 that no wait cures.
            _ if says(&["insufficient_quota"]) => Kind::Fatal,
            Some(429) => Kind::Transient,
            _ if says(OVERFLOW_PHRASES) => Kind::Overflow,
            Some(413) => Kind::Overflow,
            Some(401) => Kind::Unauthenticated,
            _ if says(&["api_key_invalid", "authentication_error"]) => Kind::Unauthenticated,
            Some(404) => Kind::NotFound,
            Some(408 | 500..=599) => Kind::Transient,
            None | Some(200) if says(TRANSIENT_PHRASES) => Kind::Transient,
            _ => Kind::Fatal,
        };
        let mut message = error["message"].as_str().or(error.as_str()).unwrap_or(&whole).to_owned();
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }
        if let Some(status) = status {
            message = format!("HTTP {status} {message}");
        }
        // Gemini's Retry-After.
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
        Self { retry_after: delay.and_then(seconds), ..Self::new(kind, message) }
    }
}

pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::fatal(format!("its reply does not fit the provider's `api` setting: {error}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_what_a_retry_could_cure() {
        for (status, body, kind) in [
            (
                429,
                r#"{"error":{"message":"Slow down, or cut the context length"}}"#,
                Kind::Transient,
            ),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Kind::Fatal),
            (529, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Kind::Transient),
            (502, "<html>Bad gateway</html>", Kind::Transient),
            (400, r#"{"error":{"code":"context_length_exceeded"}}"#, Kind::Overflow),
            (400, r#"{"error":{"message":"prompt is too long: 9 > 8"}}"#, Kind::Overflow),
            (500, r#"{"error":{"message":"Context size has been exceeded."}}"#, Kind::Overflow),
            (
                400,
                r#"[{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}]"#,
                Kind::Unauthenticated,
            ),
            (400, r#"{"error":"that tool is unavailable"}"#, Kind::Fatal),
        ] {
            assert_eq!(Failure::of_response(status, body).kind, kind, "{body}");
        }
    }

    #[test]
    fn reads_a_delay_from_the_body_and_keeps_escapes_out_of_the_message() {
        let error =
            json!({"code": 429, "message": "a\u{1b}[2J", "details": [{"retryDelay": "1.5s"}]});
        let failure = Failure::of_event(&error);
        assert_eq!(failure.retry_after, Some(Duration::from_millis(1500)));
        assert_eq!(failure.message, "HTTP 429 a [2J");
    }
}
