//! What a run leaves out of its requests, because its server has refused it.

use std::fmt;

use brood_protocol::api::EntryId;
use serde_json::Value;

use super::failure::Kind;
use super::wording::Wording;

/// The fields that a request can do without, each with the object that holds it.
const FIELDS: &[(&str, &str)] = &[
    ("stream_options", ""),
    ("tool_choice", ""),
    ("toolConfig", ""),
    ("prompt_cache_key", ""),
    (CACHE_MARK, ""),
    ("include", ""),
    ("store", ""),
    ("metadata", ""),
    ("reasoning_effort", ""),
    ("reasoning", ""),
    ("output_config", ""),
    ("thinking", ""),
    ("thinkingConfig", "/generationConfig"),
];

/// Other names by which errors refer to those fields.
const ALIASES: &[(&str, &str)] = &[
    ("include_usage", "stream_options"),
    ("effort", "reasoning_effort"),
    ("thinking", "reasoning_effort"),
    ("effort", "output_config"),
    ("thinking", "thinkingConfig"),
    ("thinking_config", "thinkingConfig"),
    ("thinking_level", "thinkingConfig"),
];

const CACHE_MARK: &str = "cache_control";
const OUTPUT_LIMITS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"];

const EARLIER_REASONING: &[&str] = &[
    "bound to a different conversation",
    "signature",
    "encrypted content",
    "encrypted_content",
    "reasoning_content",
    "reasoning_details",
    "thinking block",
    "thinking` block",
    "type 'reasoning'",
    "'reasoning' is unsupported",
];

const BAD_IMAGE: &[&str] = &[
    "image input",
    "image exceeds",
    "image dimensions",
    "image size",
    "image too large",
    "invalid image",
    "decode image",
    "load image",
    "process image",
    "image: unknown format",
];

/// An output limit that the API requires is not halved below this.
const MIN_OUTPUT_TOKENS: u32 = 1024;

/// A part that a request can do without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Optional {
    Images,
    EarlierReasoning,
    /// `max_tokens`, where the server wants `max_completion_tokens`.
    OutputLimitName,
    OutputLimit,
    Field(&'static str),
}

impl Optional {
    /// Those that an error names, likeliest first. The request need not have held them.
    pub fn blamed(kind: Kind, wording: &Wording) -> Vec<Self> {
        let mut blamed = Vec::new();
        match kind {
            Kind::Fatal => blamed.extend(wording.has_any(&["image"]).then_some(Self::Images)),
            Kind::Unreachable | Kind::Unauthenticated | Kind::BadCall => return blamed,
            // Servers refuse an image under any status, but an error page may mention one too.
            Kind::Unavailable | Kind::Interrupted | Kind::Overflow { .. } | Kind::NotFound => {
                return Vec::from_iter(wording.has_any(BAD_IMAGE).then_some(Self::Images));
            }
        }
        blamed.extend(wording.has_any(EARLIER_REASONING).then_some(Self::EarlierReasoning));
        if wording.names("max_tokens") && wording.names("max_completion_tokens") {
            blamed.push(Self::OutputLimitName);
        }
        blamed
            .extend(OUTPUT_LIMITS.iter().any(|it| wording.names(it)).then_some(Self::OutputLimit));
        let names = FIELDS.iter().map(|&(field, _)| (field, field)).chain(ALIASES.iter().copied());
        blamed.extend(names.filter(|(name, _)| wording.names(name)).map(|(_, it)| Self::Field(it)));
        blamed
    }
}

impl fmt::Display for Optional {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Images => formatter.write_str("the images so far"),
            Self::EarlierReasoning => formatter.write_str("its earlier reasoning"),
            Self::OutputLimitName => formatter.write_str("`max_tokens` under that name"),
            Self::OutputLimit => formatter.write_str("an output limit that high"),
            Self::Field(name) => write!(formatter, "`{name}`"),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Omissions {
    /// Entries up to this one are sent without their images.
    pub images_until: EntryId,
    /// Entries up to this one are sent without their reasoning and signatures.
    pub reasoning_until: EntryId,
    output_limit_refusals: u32,
    renames_output_limit: bool,
    fields: Vec<&'static str>,
}

impl Omissions {
    /// These and `part`, which was refused in a conversation whose last entry is `last`.
    pub fn with(&self, part: Optional, last: EntryId) -> Self {
        let mut more = self.clone();
        match part {
            Optional::Images => more.images_until = last,
            Optional::EarlierReasoning if self.reasoning_until == 0 => more.reasoning_until = last,
            // A server that refuses new reasoning as well takes none.
            Optional::EarlierReasoning => more.reasoning_until = EntryId::MAX,
            Optional::OutputLimitName => more.renames_output_limit = true,
            Optional::OutputLimit => more.output_limit_refusals += 1,
            Optional::Field(name) => more.fields.push(name),
        }
        more
    }

    /// The output limit to send. One that the API requires is halved for each refusal.
    pub fn output_limit(&self, wanted: u32, is_required: bool) -> Option<u32> {
        let halved = wanted.checked_shr(self.output_limit_refusals).unwrap_or(0);
        (is_required || self.output_limit_refusals == 0)
            .then_some(halved.max(wanted.min(MIN_OUTPUT_TOKENS)))
    }

    /// Takes the refused fields out of a request's body.
    pub fn strip(&self, body: Vec<u8>) -> serde_json::Result<Vec<u8>> {
        if self.fields.is_empty() && !self.renames_output_limit {
            return Ok(body);
        }
        let mut json: Value = serde_json::from_slice(&body)?;
        let mut is_changed = false;
        for (name, holder) in FIELDS.iter().filter(|(name, _)| self.fields.contains(name)) {
            is_changed |= json.pointer_mut(holder).and_then(|it| take(it, name)).is_some();
        }
        if self.fields.contains(&CACHE_MARK) {
            let mut unmark = |blocks: Option<&mut Value>| {
                items(blocks).for_each(|block| is_changed |= take(block, CACHE_MARK).is_some());
            };
            unmark(json.get_mut("system"));
            items(json.get_mut("messages")).for_each(|it| unmark(it.get_mut("content")));
        }
        if self.renames_output_limit
            && let Some(limit) = take(&mut json, "max_tokens")
        {
            json["max_completion_tokens"] = limit;
            is_changed = true;
        }
        if is_changed { serde_json::to_vec(&json) } else { Ok(body) }
    }
}

fn take(object: &mut Value, name: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(name)
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}
