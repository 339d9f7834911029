//! What can be told of JSON text in one pass, without parsing it.

/// Once parsed, a value of two bytes takes a hundred or more.
const MAX_VALUES: usize = 500_000;

/// Refuses JSON that would take far more memory than its length suggests.
pub fn check_values(json: &[u8]) -> Result<(), String> {
    let mut shape = Shape::default();
    if json.len() > MAX_VALUES {
        shape.follow(json);
    }
    if shape.values > MAX_VALUES {
        return Err(format!("over the limit of {MAX_VALUES} JSON values"));
    }
    Ok(())
}

#[derive(Default)]
pub struct Shape {
    /// Those inside an array or an object. An empty one counts as holding one.
    values: usize,
    has_begun: bool,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Shape {
    pub fn follow(&mut self, piece: &[u8]) {
        for &byte in piece {
            self.has_begun |= !byte.is_ascii_whitespace();
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' => (self.depth, self.values) = (self.depth + 1, self.values + 1),
                b',' => self.values += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_begun && self.depth == 0 && !self.in_string
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_ends_only_at_its_last_byte() {
        let (object, mut shape) = (r#" {"a": [{}, "}\"}", "\\"], "b": {}}"#, Shape::default());
        for at in 0..object.len() {
            assert!(!shape.has_ended(), "{}", &object[..at]);
            shape.follow(&object.as_bytes()[at..=at]);
        }
        assert!(shape.has_ended());
    }
}
