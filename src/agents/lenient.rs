//! Lenient reading of vendors' JSON.
//!
//! Servers that claim the same API differ in its details, and a reply that has been paid for must
//! not be lost over one. So a field that is missing, null or of another type takes its default.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::events::{Money, ToolCall};

/// Declares structs that deserialise with [`field`] on each of their fields.
macro_rules! lenient_structs {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty,)*
        }
    )*) => {$(
        #[derive(Default, serde::Deserialize)]
        $(#[$attribute])*
        $visibility struct $name {$(
            $(#[$field_attribute])*
            #[serde(default, deserialize_with = "crate::agents::lenient::field")]
            $field_visibility $field: $type,
        )*}
    )*};
}

pub(super) use lenient_structs;

/// `value` as a `T`, or the default if it is not one.
pub fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

pub fn field<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(read(&Value::deserialize(deserializer)?))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Some APIs give the arguments as an object, and some as its text.
pub fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::String(json) if !json.trim().is_empty() => json.clone(),
        Value::String(_) | Value::Null => "{}".to_owned(),
        object => object.to_string(),
    };
    ToolCall {
        id: text(id).into(),
        name: text(name).into(),
        arguments: arguments.into(),
        blocks: 0,
    }
}

/// A cost that a vendor reported in US dollars. A negative one means that it does not know.
pub fn cost(dollars: Option<f64>) -> Option<Money> {
    dollars
        .filter(|dollars| *dollars >= 0.0)
        .map(Money::from_dollars)
}
