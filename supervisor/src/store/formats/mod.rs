//! What is stored, as types of its own, so that the API can change while old rows still open.
//!
//! A new field needs `#[serde(default)]`. A change that an older brood would misread needs the next
//! [`Version`], and a way to read the earlier ones. Events are the exception: each is stored as it
//! was published, and is replayed without being parsed.

/// Declares a stored struct, whose fields have the names of those of the value that it stands for.
macro_rules! row {
    ($(
        $(#[$meta:meta])*
        struct $row:ident for $value:ty $(, version $version:literal)? {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        }
        $(unstored { $($unstored:ident),* $(,)? })?
    )*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $row {
            $(#[serde(default)] format: super::Version<$version>,)?
            $($(#[$field_meta])* $field: $type,)*
        }

        impl super::Row for $row {
            type Value = $value;

            fn of(value: &$value) -> Self {
                Self {
                    $(format: super::Version($version),)?
                    $($field: super::Row::of(&value.$field),)*
                }
            }

            fn into_value(self) -> $value {
                type Target = $value;
                Target {
                    $($field: super::Row::into_value(self.$field),)*
                    $($($unstored: Default::default(),)*)?
                }
            }
        }
    )*};
}

/// Declares a stored enum, whose variants hold nothing and have the names of the value's.
macro_rules! row_enum {
    ($(enum $row:ident for $value:ident, $case:literal { $($variant:ident),* $(,)? })*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = $case)]
        pub enum $row {
            $($variant),*
        }

        impl super::Row for $row {
            type Value = $value;

            fn of(value: &$value) -> Self {
                match value {
                    $($value::$variant => Self::$variant),*
                }
            }

            fn into_value(self) -> $value {
                match self {
                    $(Self::$variant => $value::$variant),*
                }
            }
        }
    )*};
}

mod entry;
mod run;
mod spec;
mod step;
mod trust;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brood_protocol::api::{RunId, SessionId};
use brood_protocol::hosts::{HostPattern, NetworkSetting};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::entry::EntryRow;
pub use self::run::RunRow;
pub use self::spec::{SessionOptionsRow, SpecRow};
pub use self::step::{AgentRow, StepRow};
#[cfg(any(test, feature = "fuzz"))]
pub use self::trust::RoleRow;
pub use self::trust::TrustRow;

/// The stored form of a value.
pub trait Row: Serialize + DeserializeOwned {
    type Value;

    fn of(value: &Self::Value) -> Self;
    fn into_value(self) -> Self::Value;
}

/// A row's format, which is at most the one that this brood writes. A row that names none has the first.
pub struct Version<const LATEST: u32>(u32);

impl<const LATEST: u32> Default for Version<LATEST> {
    fn default() -> Self {
        Self(1)
    }
}

impl<const LATEST: u32> Serialize for Version<LATEST> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(self.0)
    }
}

impl<'de, const LATEST: u32> Deserialize<'de> for Version<LATEST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            found if found <= LATEST => Ok(Self(found)),
            found => Err(de::Error::custom(format!("a newer brood wrote it, in format {found}"))),
        }
    }
}

macro_rules! stored_as_they_are {
    ($($type:ty),*) => {$(
        impl Row for $type {
            type Value = Self;

            fn of(value: &Self) -> Self {
                value.clone()
            }

            fn into_value(self) -> Self {
                self
            }
        }
    )*};
}
stored_as_they_are!(bool, u8, u32, u64, usize, f64, String, PathBuf, Duration, RunId, SessionId);
stored_as_they_are!(Value, Map<String, Value>, Box<RawValue>);
// In the spelling of a config file, which cannot change either.
stored_as_they_are!(HostPattern, NetworkSetting);

impl<R: Row> Row for Option<R> {
    type Value = Option<R::Value>;

    fn of(value: &Self::Value) -> Self {
        value.as_ref().map(R::of)
    }

    fn into_value(self) -> Self::Value {
        self.map(R::into_value)
    }
}

impl<R: Row> Row for Box<R> {
    type Value = Arc<R::Value>;

    fn of(value: &Self::Value) -> Self {
        Self::new(R::of(value))
    }

    fn into_value(self) -> Self::Value {
        Arc::new(R::into_value(*self))
    }
}

impl<R: Row> Row for Vec<R> {
    type Value = Vec<R::Value>;

    fn of(values: &Self::Value) -> Self {
        values.iter().map(R::of).collect()
    }

    fn into_value(self) -> Self::Value {
        self.into_iter().map(R::into_value).collect()
    }
}

impl<R: Row> Row for BTreeMap<String, R> {
    type Value = BTreeMap<String, R::Value>;

    fn of(values: &Self::Value) -> Self {
        values.iter().map(|(key, value)| (key.clone(), R::of(value))).collect()
    }

    fn into_value(self) -> Self::Value {
        self.into_iter().map(|(key, row)| (key, row.into_value())).collect()
    }
}
