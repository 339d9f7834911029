//! Refuses short YAML that would take long to parse, or much memory to hold.

use std::cell::Cell;
use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

/// The parser's time for each token grows with the number of brackets that are open.
const MAX_BRACKETS: usize = 1000;

/// How many bytes of memory one byte of YAML may become.
const MAX_GROWTH: usize = 256;

pub fn check(yaml: &str) -> Result<(), String> {
    if yaml.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("it has over {MAX_BRACKETS} brackets"));
    }
    if !yaml.contains('&') {
        return Ok(());
    }
    let left = Cell::new(yaml.len() * MAX_GROWTH);
    // Any other fault is for the real parse to word.
    Allowance(&left).deserialize(yaml_serde::Deserializer::from_str(yaml)).ok();
    if left.get() == 0 { Err("its aliases expand too far".into()) } else { Ok(()) }
}

/// Visits each value, through aliases too, until it has counted this many bytes.
#[derive(Clone, Copy)]
struct Allowance<'a>(&'a Cell<usize>);

impl Allowance<'_> {
    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.0.set(self.0.get().saturating_sub(bytes));
        if self.0.get() == 0 { Err(E::custom("it is spent")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Allowance<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.spend(size_of::<yaml_serde::Value>())?;
        value.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Allowance<'_> {
    type Value = ();

    accept!(visit_unit(), visit_none(), visit_bool(bool), visit_f64(f64));
    accept!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.spend(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(self)?.1.newtype_variant_seed(self)
    }
}
