//! What a well-known model's id says about it. Config and catalogs outrank all of this.

use std::num::NonZero;

use brood_protocol::api::InputKind;
use brood_protocol::api::Thinking::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};

use super::table;
use crate::config::ModelFacts;

/// A name for whichever of a line of models is newest.
#[derive(Debug, PartialEq, Eq)]
pub struct Family {
    pub name: &'static str,
    /// The built-in provider that makes it.
    pub vendor: &'static str,
    /// The words of a member's id, without its numbers.
    pub words: &'static [&'static str],
}

const FAMILIES: &[Family] = &[
    Family { name: "haiku", vendor: "anthropic", words: &["claude", "haiku"] },
    Family { name: "sonnet", vendor: "anthropic", words: &["claude", "sonnet"] },
    Family { name: "opus", vendor: "anthropic", words: &["claude", "opus"] },
    Family { name: "fable", vendor: "anthropic", words: &["claude", "fable"] },
    Family { name: "flash", vendor: "gemini", words: &["gemini", "flash"] },
    Family { name: "flash-lite", vendor: "gemini", words: &["gemini", "flash", "lite"] },
    Family { name: "pro", vendor: "gemini", words: &["gemini", "pro"] },
];

impl Family {
    pub fn named(name: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| family.name.eq_ignore_ascii_case(name))
    }

    /// The member with the highest version, and of those a stable one, and then the latest dated.
    pub fn newest<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let is_member = |(name, _): &(String, &str)| {
            let words = pieces(name).filter(|piece| !is_number(piece));
            words
                .filter(|word| !matches!(*word, "preview" | "latest"))
                .eq(self.words.iter().copied())
        };
        let members = ids.into_iter().map(|id| (own_name(id), id)).filter(is_member);
        // Bedrock has each model under many ids, of which the global one works in any region.
        let rank = |(name, id): &(String, &'a str)| {
            (version(name), !name.contains("preview"), name.clone(), id.starts_with("global."), *id)
        };
        members.max_by_key(rank).map(|(_, id)| id)
    }
}

fn pieces(id: &str) -> impl Iterator<Item = &str> {
    id.split(['-', '.'])
}

fn is_number(piece: &str) -> bool {
    piece.bytes().all(|byte| byte.is_ascii_digit())
}

/// The first one or two short numbers: (4, 5) for `claude-sonnet-4-5-20250929`.
fn version(id: &str) -> (u8, u8) {
    let short =
        |piece: &str| piece.parse().ok().filter(|_| piece.len() <= 2 && !piece.starts_with('0'));
    let mut numbers = pieces(id).map(short).skip_while(Option::is_none).map_while(|number| number);
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// `id` as its maker would write it, without what a router or a cloud adds.
pub fn own_name(id: &str) -> String {
    let id = id.rsplit('/').next().unwrap_or(id).to_lowercase();
    // Bedrock puts a region and a maker before it, and a revision after it.
    let is_label = |word: &str| word.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-');
    let mut name = id.as_str();
    while let Some((_, rest)) = name.split_once('.').filter(|(word, _)| is_label(word)) {
        name = rest;
    }
    let name = name.split('@').next().unwrap_or(name);
    if !name.starts_with("claude") {
        return name.to_owned();
    }
    let is_revision = |it: &str| it.split(':').all(is_number);
    let name = name.rsplit_once("-v").filter(|it| is_revision(it.1)).map_or(name, |it| it.0);
    name.replace('.', "-")
}

/// `name` without the date of a snapshot, as in `-20251001` or `-2026-03-17`.
fn undated(name: &str) -> &str {
    let is_date = |date: &str| date.len() >= 6 && date.split('-').all(is_number);
    name.rsplit_once("-20").filter(|it| is_date(it.1)).map_or(name, |it| it.0)
}

/// Whether a Claude model takes an effort, where older ones take a budget of tokens.
pub fn thinks_adaptively(name: &str) -> bool {
    name.contains("claude-") && version(name) >= (4, 6)
}

/// Whether a Claude model refuses its own thinking once the tools or the system prompt have changed.
pub fn binds_thinking(name: &str) -> bool {
    name.contains("claude-") && version(name) >= (5, 1)
}

/// Whether a GPT model reads `instructions` after its input, where they are never cached.
pub fn caches_only_input(name: &str) -> bool {
    name.starts_with("gpt-") && version(name) >= (6, 2)
}

/// Such models take a thinking level, and require signatures. So do the `-latest` names.
pub fn is_gemini_3_or_later(name: &str) -> bool {
    (name.starts_with("gemini-") && !matches!(version(name), (1 | 2, _)))
        || name.starts_with("gemma-4")
}

/// What is known of the model `id` at a provider, which may be the built-in `vendor`.
pub fn facts(vendor: Option<&str>, id: &str) -> ModelFacts {
    let name = own_name(id);
    let row = |vendor, id| table::facts(vendor, id).or_else(|| table::facts(vendor, undated(id)));
    let at_vendor = match vendor {
        Some("bedrock") => bedrock_row(id, &name),
        _ => vendor.and_then(|vendor| row(vendor, id)),
    };
    // Whoever serves one of these resells it. An open model's limits and price are its host's own.
    let maker = match pieces(&name).next() {
        Some("claude") => Some("anthropic"),
        Some("gemini") => Some("gemini"),
        Some("gpt") => Some("openai"),
        Some("grok") => Some("xai"),
        _ => None,
    };
    let at_maker = maker.and_then(|maker| row(maker, &name));
    at_vendor.unwrap_or_default().or(at_maker.unwrap_or_default()).or(of_family(&name))
}

/// Bedrock has one price for its global profiles and another for the rest, so a model that the
/// table lacks in one region takes its row from another.
fn bedrock_row(id: &str, name: &str) -> Option<ModelFacts> {
    // An ARN ends in the id.
    let id = id.rsplit('/').next()?;
    let is_global = |id: &str| id.starts_with("global.");
    let is_alike = |other: &&str| {
        is_global(other) == is_global(id) && undated(&own_name(other)) == undated(name)
    };
    table::facts("bedrock", id)
        .or_else(|| table::facts("bedrock", table::ids("bedrock").find(is_alike)?))
}

/// For a model that is older or newer than the table: what its relatives have, but no price.
fn of_family(id: &str) -> ModelFacts {
    let version = version(id);
    let seeing = |context_window, max_output_tokens, thinking: &[Thinking]| ModelFacts {
        context_window: NonZero::new(context_window),
        max_output_tokens: NonZero::new(max_output_tokens),
        input: Some(vec![InputKind::Text, InputKind::Image]),
        thinking: Some(thinking.to_vec()),
        ..ModelFacts::default()
    };
    let has = |word| pieces(id).any(|piece| piece == word);
    let (budgets, always) = ([Off, Minimal, Low, Medium, High], [Low, Medium, High, Xhigh, Max]);
    match pieces(id).next().unwrap_or_default() {
        "claude" if has("fable") || has("mythos") || (version >= (5, 5) && !has("haiku")) => {
            seeing(1_000_000, 128_000, &always)
        }
        "claude" if version >= (4, 7) => {
            seeing(1_000_000, 128_000, &[Off, Low, Medium, High, Xhigh, Max])
        }
        "claude" if version >= (4, 6) => seeing(1_000_000, 64_000, &[Off, Low, Medium, High, Max]),
        "claude" if version >= (4, 5) => seeing(200_000, 64_000, &budgets),
        "claude" if version >= (3, 7) => seeing(200_000, 32_000, &budgets),
        "claude" if version >= (3, 5) => seeing(200_000, 8192, &[]),
        "claude" if version >= (3, 0) => seeing(200_000, 4096, &[]),

        "gemini" if is_gemini_3_or_later(id) => seeing(1 << 20, 65_536, &[Low, Medium, High]),
        "gemini" if version >= (2, 5) && has("pro") => seeing(1 << 20, 65_536, &budgets[1..]),
        "gemini" if version >= (2, 5) => seeing(1 << 20, 65_536, &budgets),
        "gemini" => seeing(1 << 20, 8192, &[]),

        "gpt" if has("4o") || (has("chat") && version >= (5, 0)) => seeing(128_000, 16_384, &[]),
        "gpt" if version == (4, 1) => seeing(1_000_000, 32_768, &[]),
        "gpt" if version < (5, 0) => ModelFacts::default(),
        "gpt" if has("pro") => seeing(272_000, 128_000, &[High]),
        "gpt" if has("codex") => seeing(272_000, 128_000, &[Low, Medium, High]),
        "gpt" if version >= (6, 0) => seeing(922_000, 128_000, &always),
        "gpt" if version >= (5, 1) => seeing(272_000, 128_000, &[Off, Low, Medium, High]),
        "gpt" => seeing(272_000, 128_000, &budgets[1..]),
        "o3" if has("mini") => ModelFacts::default(),
        "o3" | "o4" => seeing(200_000, 100_000, &[Low, Medium, High]),

        "mistral" if has("latest") && (has("small") || has("medium")) => {
            ModelFacts { thinking: Some(vec![Off, High]), ..ModelFacts::default() }
        }

        _ => ModelFacts::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_of_a_family_goes_by_version_and_not_by_date_or_spelling() {
        let ids = [
            "claude-3-7-sonnet-20250219",
            "claude-sonnet-4-20250514",
            "claude-sonnet-4-10",
            "claude-sonnet-4-5-20250929",
            "claude-opus-5",
            "gemini-2.5-flash",
            "gemini-2.5-flash-preview-09-2025",
            "gemini-3-flash-lite",
            "gemini-3-flash-image",
        ];
        let newest = |name| Family::named(name).unwrap().newest(ids);
        assert_eq!(newest("Sonnet"), Some("claude-sonnet-4-10"));
        assert_eq!(newest("flash"), Some("gemini-2.5-flash"));
        assert_eq!(newest("haiku"), None);
    }

    #[test]
    fn knows_nothing_of_models_that_only_look_familiar() {
        for id in ["gpt-oss-20b", "gpt-oss:120b", "small", "claude-custom", ""] {
            assert_eq!(facts(None, id), ModelFacts::default(), "{id}");
        }
    }

    #[test]
    fn a_model_is_known_under_every_name_that_routers_and_clouds_give_it() {
        let own = table::facts("anthropic", table::ids("anthropic").last().unwrap()).unwrap();
        let name = table::ids("anthropic").last().unwrap();
        let (family, minor) = name.rsplit_once('-').unwrap();
        for id in [
            format!("anthropic/{family}.{minor}"),
            format!("us-gov.anthropic.{name}-20261101-v1:0"),
            format!("arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.{name}-v1"),
            format!("{name}@20261101"),
            name.to_uppercase(),
        ] {
            assert_eq!(facts(None, &id), own, "{id}");
        }
        assert_eq!(own_name("us.openai.gpt-6.2-sol"), "gpt-6.2-sol");
        assert_eq!(undated("gpt-5.4-mini-2026-03-17"), "gpt-5.4-mini");
    }

    #[test]
    fn a_bedrock_region_that_the_table_lacks_has_the_regional_price() {
        let input = |id: &str| facts(Some("bedrock"), id).price.unwrap().input;
        let regional = table::ids("bedrock").filter(|it| it.starts_with("us.anthropic.")).last();
        let (_, id) = regional.unwrap().split_once('.').unwrap();
        assert_eq!(input(&format!("mx.{id}")), input(&format!("us.{id}")));
        assert!(input(&format!("global.{id}")) < input(&format!("mx.{id}")));
    }

    #[test]
    fn a_price_is_never_guessed_from_a_relative_or_from_another_host() {
        let newer = facts(Some("anthropic"), "claude-opus-99");
        assert!(newer.accepts_images() && newer.price.is_none());
        let open = table::ids("groq").next().unwrap();
        assert!(facts(Some("groq"), open).price.is_some());
        assert_eq!(facts(Some("ollama"), open).price, None);
    }
}
