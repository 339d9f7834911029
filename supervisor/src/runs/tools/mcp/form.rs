//! One field of a server's form as a question, and a person's answer as that field's value.

use brood_protocol::api::Question;
use serde_json::Value;

use crate::base::json::schemas;

const SKIP: &str = "(skip)";

pub struct Field<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub is_required: bool,
}

impl<'a> Field<'a> {
    /// The fields of a `requestedSchema`, in its order.
    pub fn all(form: &'a Value) -> Vec<Self> {
        let required = form["required"].as_array().map_or(&[][..], Vec::as_slice);
        let fields = form["properties"].as_object().into_iter().flatten();
        let field = |(name, schema): (&'a String, _)| Self {
            name,
            schema,
            is_required: required.iter().any(|it| it == name),
        };
        fields.map(field).collect()
    }

    pub fn question(&self) -> Question {
        let mut text = self.schema["title"].as_str().unwrap_or(self.name).to_owned();
        text.extend(self.schema["description"].as_str().map(|it| format!(": {it}")));
        let mut options = options(self.typed());
        if !options.is_empty() {
            options.sort_by_key(|(_, value)| Some(value) != self.default());
            let skip = (!self.is_required && self.default().is_none()).then(|| SKIP.into());
            let choices = options.into_iter().map(|(label, _)| label).chain(skip).collect();
            return Question { text, choices };
        }
        let mut hints = Vec::from_iter(self.expected());
        match self.default() {
            Some(default) => hints.push(format!("empty for {default}")),
            None if !self.is_required => hints.push("may be empty".into()),
            None => {}
        }
        if !hints.is_empty() {
            text += &format!(" ({})", hints.join("; "));
        }
        Question { text, choices: Vec::new() }
    }

    /// `None` leaves the field out. An error says what is wrong with the answer.
    pub fn value(&self, answer: &str) -> Result<Option<Value>, String> {
        let (schema, word) = (self.typed(), answer.trim());
        let choices = options(schema);
        if !choices.is_empty() {
            return Ok(choices.into_iter().find(|(label, _)| label == answer).map(|it| it.1));
        }
        if word.is_empty() && (self.default().is_some() || !self.is_required) {
            return Ok(self.default().cloned());
        }
        let value = match schema["type"].as_str() {
            Some("integer" | "number") => {
                Value::Number(word.parse().map_err(|_| format!("{word:?} is not a number"))?)
            }
            Some("array") => {
                let choices = options(&schema["items"]);
                let item = |word: &str| {
                    let chosen = choices.iter().find(|(label, _)| label.eq_ignore_ascii_case(word));
                    chosen.map_or_else(|| word.into(), |(_, value)| value.clone())
                };
                word.split(',').map(str::trim).filter(|it| !it.is_empty()).map(item).collect()
            }
            _ => answer.into(),
        };
        // With a schema that does not compile, the server is the only judge.
        if let Ok(validator) = schemas::compile(schema) {
            schemas::check(&validator, &value)?;
        }
        Ok(Some(value))
    }

    fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|it| !it.is_null())
    }

    /// Python's SDK writes an optional field as a choice between its type and null.
    fn typed(&self) -> &Value {
        match self.schema["anyOf"].as_array().map(Vec::as_slice) {
            Some([own, null]) if null["type"] == "null" => own,
            _ => self.schema,
        }
    }

    fn expected(&self) -> Option<String> {
        let schema = self.typed();
        match schema["type"].as_str()? {
            "integer" => Some("a whole number".into()),
            "number" => Some("a number".into()),
            "array" => {
                let labels = Vec::from_iter(options(&schema["items"]).into_iter().map(|it| it.0));
                Some(format!("with commas between, any of: {}", labels.join(", ")))
            }
            _ => schema["format"].as_str().map(Into::into),
        }
    }
}

/// Each value that `schema` offers, with the label that a person sees. No two labels are the same.
fn options(schema: &Value) -> Vec<(String, Value)> {
    if schema["type"] == "boolean" {
        return vec![("yes".into(), true.into()), ("no".into(), false.into())];
    }
    let list = |key| schema[key].as_array().into_iter().flatten();
    let plain = list("enum").enumerate().map(|(place, value)| (&schema["enumNames"][place], value));
    let titled = list("oneOf").chain(list("anyOf"));
    let titled = titled.filter_map(|option| Some((&option["title"], option.get("const")?)));
    let mut labels = std::collections::HashSet::from([SKIP.to_owned()]);
    let mut options = Vec::new();
    for (place, (title, value)) in (1..).zip(plain.chain(titled)) {
        let mut label =
            title.as_str().or(value.as_str()).map_or_else(|| value.to_string(), Into::into);
        while !labels.insert(label.clone()) {
            label += &format!(" ({place})");
        }
        options.push((label, value.clone()));
    }
    options
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_becomes_a_value_of_its_fields_type_or_is_refused() {
        let titled = json!([{"const": "a", "title": "Same"}, {"const": "b", "title": "Same"}]);
        let optional = json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "default": null});
        for (schema, answer, expected) in [
            (json!({"type": "string"}), " 7 ", Some(json!(" 7 "))),
            (json!({"type": "string", "default": "x"}), "", Some(json!("x"))),
            (json!({"type": "string", "minLength": 2}), "a", None),
            (json!({"type": "integer", "maximum": 9}), " 7 ", Some(json!(7))),
            (json!({"type": "integer", "maximum": 9}), "10", None),
            (json!({"type": "integer"}), "1.5", None),
            (json!({"type": "number"}), "NaN", None),
            (optional, "3", Some(json!(3))),
            (json!({"type": "boolean"}), "no", Some(json!(false))),
            (json!({"enum": ["a", "b"], "enumNames": ["A", "B"]}), "B", Some(json!("b"))),
            (json!({"oneOf": titled}), "Same (2)", Some(json!("b"))),
            (
                json!({"type": "array", "items": {"anyOf": titled}}),
                "same, b",
                Some(json!(["a", "b"])),
            ),
            (json!({"type": "array", "items": {"anyOf": titled}}), "c", None),
        ] {
            let field = Field { name: "f", schema: &schema, is_required: true };
            assert_eq!(field.value(answer).ok(), expected.map(Some), "{schema} {answer}");
        }
    }

    #[test]
    fn a_default_is_offered_first_and_an_optional_field_can_be_skipped() {
        let form = json!({"properties": {
            "sure": {"type": "boolean", "default": false},
            "size": {"enum": ["s", "m"]},
        }});
        let [sure, size] = &Field::all(&form)[..] else { panic!("expected two fields") };
        assert_eq!(sure.question().choices, ["no", "yes"]);
        assert_eq!(size.question().choices, ["s", "m", SKIP]);
        assert_eq!(size.value(SKIP), Ok(None));
    }
}
