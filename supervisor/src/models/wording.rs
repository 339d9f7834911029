//! The phrases in which providers word their errors. They share no codes for these.

use std::time::Duration;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context length",
    "context limit",
    "context size",
    "context window",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "input is too long",
    "maximum allowed input length",
    "maximum prompt length",
    "prompt exceeds max length",
    "prompt is too long",
    "prompt too long",
    "range of input length",
    "reduce the length of the messages",
    "request_too_large",
];

/// In an overflow, what comes just before the size of the window.
const BEFORE_WINDOW: &[&str] = &[
    "\"n_ctx\":",
    "maximum context length is ",
    "maximum context length of ",
    "maximum context length (",
    "maximum prompt length is ",
    "maximum allowed input length of ",
    "maximum number of tokens allowed (",
    "available context size (",
    "exceeded model token limit: ",
    "exceeds the limit of ",
    "should be [1, ",
    ": limit ",
    " > ",
];

/// AWS says the last five under a 403.
const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "authentication_error",
    "bearer token has expired",
    "invalid api key format",
    "security token included in the request",
    "signature expired",
    "signature we calculated",
];

/// A smaller number is no window, and so was misread.
const MIN_WINDOW: u32 = 1000;

const BEFORE_DELAY: &[&str] = &["\"retrydelay\":\"", "try again in ", "retry after ", "retry in "];

/// An error's text, in lower case.
pub struct Wording(String);

impl Wording {
    pub fn of(text: &str) -> Self {
        Self(text.to_lowercase())
    }

    pub fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    /// Whether `name` appears by itself, and not as a part of a longer name.
    pub fn names(&self, name: &str) -> bool {
        let mut words = self.0.split(|it: char| !it.is_alphanumeric() && it != '_');
        words.any(|word| word.eq_ignore_ascii_case(name))
    }

    pub fn is_overflow(&self) -> bool {
        self.has_any(OVERFLOW)
            || (self.has_any(&["exceeds the limit of"]) && self.has_any(&["token"]))
    }

    /// One request holds more tokens than a whole minute allows, so no wait lets it pass.
    pub fn is_over_the_rate_by_itself(&self) -> bool {
        self.has_any(&["request too large"]) && self.has_any(&["tokens per min"])
    }

    pub fn is_out_of_credit(&self) -> bool {
        self.has_any(&[
            "insufficient_quota",
            "spend_limit",
            "insufficient balance",
            "credit balance is too low",
            "billing_error",
            "billing cycle",
            "monthly usage limit",
        ])
    }

    pub fn is_rate_limit(&self) -> bool {
        self.has_any(&["rate_limit", "rate limit", "too_many_requests", "resource_exhausted"])
    }

    pub fn is_overload(&self) -> bool {
        self.has_any(&["overloaded", "server_error", "api_error", "timeout_error", "unavailable"])
    }

    pub fn is_bad_key(&self) -> bool {
        self.has_any(BAD_KEY)
    }

    pub fn is_bad_request(&self) -> bool {
        self.has_any(&["invalid", "permission", "not_found", "policy", "content_filter"])
    }

    pub fn is_bad_call(&self) -> bool {
        self.has_any(&[
            "tool_use_failed",
            "tool call validation failed",
            "error parsing tool call",
            "failed to parse tool call",
        ])
    }

    /// The context window that an overflow states, in tokens.
    pub fn window(&self) -> Option<u32> {
        self.after(BEFORE_WINDOW).find_map(|rest| {
            let number = rest.chars().take_while(|it| it.is_ascii_digit() || *it == ',');
            let digits: String = number.filter(char::is_ascii_digit).collect();
            digits.parse().ok().filter(|tokens| *tokens >= MIN_WINDOW)
        })
    }

    /// The wait that it asks for, such as `46.8s`, `1m30s` or `7 seconds`.
    pub fn delay(&self) -> Option<Duration> {
        self.after(BEFORE_DELAY).find_map(|mut rest| {
            let mut total = None;
            while let Some((seconds, after)) = leading_time(rest) {
                *total.get_or_insert(0.0) += seconds;
                rest = after;
            }
            Some(Duration::from_millis((total? * 1000.0_f64).round() as u64))
        })
    }

    fn after<'a>(&'a self, leads: &'a [&str]) -> impl Iterator<Item = &'a str> {
        leads.iter().filter_map(|lead| Some(self.0.split_once(lead)?.1))
    }
}

/// The seconds in a number and its unit at the start of `text`, and what follows them.
fn leading_time(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit() && it != '.')?);
    let rest = rest.trim_start();
    let (unit, rest) =
        rest.split_at(rest.find(|it: char| !it.is_alphabetic()).unwrap_or(rest.len()));
    let seconds = match unit {
        "ms" | "milliseconds" => 0.001,
        "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * seconds, rest))
}
