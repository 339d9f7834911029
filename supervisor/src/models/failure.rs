//! What went wrong with a request. A provider's words are read here once, and never again.

use std::time::Duration;

use serde_json::Value;

use super::omissions::Optional;
use super::wording::Wording;
use crate::base::secrets;

const MAX_MESSAGE_CHARS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    /// Holds no secret and no control character.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// Set if the account has reached a limit, which binds every other request too.
    pub limit: Option<AccountLimit>,
    /// The parts of the request that the provider names, and that a request can do without.
    pub blamed: Vec<Optional>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// No connection could be made.
    Unreachable,
    /// An outage or a rate limit.
    Unavailable,
    /// The stream broke, went silent or reported an error.
    Interrupted,
    /// The server could not make a tool call of what the model wrote.
    BadCall,
    /// The prompt is too long. The provider may say how many tokens it takes.
    Overflow {
        window: Option<u32>,
    },
    Unauthenticated,
    NotFound,
    /// The same request would fail again.
    Fatal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccountLimit {
    Rate,
    Credit,
}

impl Failure {
    pub fn new(kind: Kind, message: impl AsRef<str>) -> Self {
        // Masked first, since half a key would no longer be recognized.
        let masked = secrets::mask(message.as_ref().trim());
        let shown = masked.chars().take(MAX_MESSAGE_CHARS);
        let message = shown.map(|it| if it.is_control() { ' ' } else { it }).collect();
        Self { kind, message, retry_after: None, limit: None, blamed: Vec::new() }
    }

    pub fn fatal(message: impl AsRef<str>) -> Self {
        Self::new(Kind::Fatal, message)
    }

    pub fn interrupted(message: impl AsRef<str>) -> Self {
        Self::new(Kind::Interrupted, message)
    }

    /// The server ended a reply for its tool calls, and sent none.
    pub fn lost_call() -> Self {
        Self::new(Kind::BadCall, "the reply announced a tool call, and held none")
    }

    /// A response that is not the one asked for.
    pub fn of_response(status: u16, body: &str) -> Self {
        let json = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
        let json = json.get(0).unwrap_or(&json);
        Self::of_error(Some(status), json.get("error").unwrap_or(json), false)
    }

    /// An error object inside a stream.
    pub fn of_event(error: &Value) -> Self {
        let status = ["code", "status_code", "status"].into_iter().find_map(|key| {
            let number = error[key].as_u64().or_else(|| error[key].as_str()?.parse().ok())?;
            u16::try_from(number).ok().filter(|it| (400..600).contains(it))
        });
        Self::of_error(status, error, true)
    }

    fn of_error(status: Option<u16>, error: &Value, is_in_stream: bool) -> Self {
        let whole = error.to_string();
        let said =
            [&error["message"], &error["Message"], error].into_iter().find_map(Value::as_str);
        let mut message = said.unwrap_or(&whole).to_owned();
        // OpenRouter's own message says only that the provider behind it failed.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }
        // Groq quotes the model's own text, in which any phrase may appear.
        let quoted = error.get("failed_generation").map(Value::to_string);
        let wording = Wording::of(&quoted.map_or(whole.clone(), |it| whole.replace(&it, "")));
        let kind = classify(status, &wording, is_in_stream);
        let param = error["param"].as_str().unwrap_or_default();
        let blamed = Optional::blamed(kind, &Wording::of(&format!("{message} {param}")));
        if let Some(status) = status {
            message = format!("HTTP {status} {message}");
        }
        let limit = match (kind, status) {
            _ if status == Some(402) || wording.is_out_of_credit() => Some(AccountLimit::Credit),
            (Kind::Unavailable, None | Some(200 | 429)) => Some(AccountLimit::Rate),
            _ => None,
        };
        Self { retry_after: wording.delay(), limit, blamed, ..Self::new(kind, message) }
    }
}

fn classify(status: Option<u16>, wording: &Wording, is_in_stream: bool) -> Kind {
    let overflow = || Kind::Overflow { window: wording.window() };
    // A body under a success may hold an error of any kind.
    let status = status.filter(|status| *status != 200);
    match status {
        _ if wording.is_out_of_credit() => Kind::Fatal,
        _ if wording.is_over_the_rate_by_itself() => overflow(),
        Some(429) => Kind::Unavailable,
        None if wording.is_rate_limit() => Kind::Unavailable,
        _ if wording.is_bad_call() => Kind::BadCall,
        _ if wording.is_overflow() => overflow(),
        Some(413) => overflow(),
        Some(401) => Kind::Unauthenticated,
        _ if wording.is_bad_key() => Kind::Unauthenticated,
        Some(404) => Kind::NotFound,
        // These say that the server does not speak this API at all.
        Some(501 | 505) => Kind::Fatal,
        Some(408 | 500..=599) if is_in_stream => Kind::Interrupted,
        Some(408 | 498..=599) => Kind::Unavailable,
        None if wording.is_overload() => Kind::Interrupted,
        // The server took the request, so the fault is its own unless it says otherwise.
        None if is_in_stream && !wording.is_bad_request() => Kind::Interrupted,
        _ => Kind::Fatal,
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() {
            Self::fatal(format!("its reply does not fit the provider's `api` setting: {error}"))
        } else {
            Self::interrupted(format!("it sent something that is not JSON: {error}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn saying(status: u16, message: &str) -> Failure {
        Failure::of_response(status, &json!({"error": {"message": message}}).to_string())
    }

    #[test]
    fn tells_what_could_cure_a_response() {
        for (status, body, kind) in [
            (429, r#"{"error":"Slow down, or cut the context length"}"#, Kind::Unavailable),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Kind::Fatal),
            (429, r#"{"error":{"type":"enforced_spend_limit_reached_error"}}"#, Kind::Fatal),
            (529, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Kind::Unavailable),
            (502, "<html>Bad gateway</html>", Kind::Unavailable),
            (501, "<html>Unsupported method</html>", Kind::Fatal),
            (200, "<html>Welcome</html>", Kind::Fatal),
            (
                400,
                r#"[{"error":{"details":[{"reason":"API_KEY_INVALID"}]}}]"#,
                Kind::Unauthenticated,
            ),
            (400, r#"{"error":"that tool is unavailable"}"#, Kind::Fatal),
            (500, r#"{"error":"error parsing tool call: raw='{'"}"#, Kind::BadCall),
            (
                400,
                r#"{"error":{"code":"tool_use_failed","failed_generation":"insufficient_quota"}}"#,
                Kind::BadCall,
            ),
        ] {
            assert_eq!(Failure::of_response(status, body).kind, kind, "{body}");
        }
    }

    #[test]
    fn tells_what_could_cure_an_error_in_a_stream() {
        for (error, kind) in [
            (json!({"type": "overloaded_error"}), Kind::Interrupted),
            (json!({"code": "502", "message": "Upstream went away"}), Kind::Interrupted),
            (json!({"message": "Something new"}), Kind::Interrupted),
            (json!({"code": "rate_limit_exceeded"}), Kind::Unavailable),
            (json!({"type": "too_many_requests"}), Kind::Unavailable),
            (json!({"type": "invalid_request_error"}), Kind::Fatal),
        ] {
            assert_eq!(Failure::of_event(&error).kind, kind, "{error}");
        }
    }

    #[test]
    fn knows_an_overflow_and_the_window_that_it_states() {
        for (status, message, window) in [
            (400, "context_length_exceeded", None),
            (500, "Context size has been exceeded.", None),
            (400, "Prompt too long", None),
            (400, "Prompt exceeds max length", None),
            (400, "prompt is too long: 210000 tokens > 200000 maximum", Some(200_000)),
            (400, "The maximum context length is 8192 tokens. You sent 9000.", Some(8192)),
            (400, "Range of input length should be [1, 30720]", Some(30_720)),
            (400, "9000 is over the maximum allowed input length of 8,000 tokens", Some(8000)),
            (400, "prompt token count of 70000 exceeds the limit of 64000", Some(64_000)),
            (
                429,
                "Request too large on tokens per min: Limit 30000, Requested 45000",
                Some(30_000),
            ),
        ] {
            assert_eq!(saying(status, message).kind, Kind::Overflow { window }, "{message}");
        }
    }

    #[test]
    fn reads_a_delay_from_the_words() {
        for (message, millis) in [
            ("Please try again in 46.8s.", Some(46_800)),
            ("Try again in 1m30.5s", Some(90_500)),
            ("try again in 20ms", Some(20)),
            ("Please retry after 7 seconds.", Some(7000)),
            ("Retry in 2 minutes", Some(120_000)),
            ("Try again in a while", None),
            ("Try again in 3 more steps", None),
        ] {
            assert_eq!(saying(429, message).retry_after, millis.map(Duration::from_millis));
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
