//! Functions of JSON text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType::{Int32, Utf8};
use datafusion::common::ScalarValue;

use super::call::expected;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::json::path::Path;
use crate::engine::kernels::json::read::{Options, from_json};
use crate::engine::kernels::json::write::to_json;
use crate::engine::kernels::json::{Allow, Json, schema};
use crate::engine::kernels::rows::ok;
use crate::engine::kernels::time_pattern::TimePattern;
use crate::engine::types;
use crate::engine::zone::Zone;
use crate::{Error, Result, sql};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("get_json_object", "json, path", |b, c| {
        let path = c.compiled(1, |path| Ok(Path::parse(path)))?;
        c.rows(b, &[Utf8], Utf8, move |r| {
            let (path, document) = (path.of(r)?, parse(r.text(0))?);
            ok(document.zip(Option::as_ref(&path)).and_then(|(document, path)| path.select(&document)))
        })
    }),
    Function("json_array_length", "json", |b, c| {
        c.rows(b, &[Utf8], Int32, |r| {
            ok(if let Some(Json::Array(items)) = parse(r.text(0))? { Some(items.len()) } else { None })
        })
    }),
    Function("json_object_keys", "json", |b, c| c.cast(b, &[Utf8])?.arrays(types::list(Utf8), |a| object_keys(&a[0]))),
    Function("schema_of_json", "json", |b, c| {
        c.rows(b, &[Utf8], Utf8, |r| match Json::parse(r.text(0), Allow::NonNumbers)? {
            Some(document) => ok(schema::describe(&document)),
            None => Err(Error::invalid("The JSON is malformed")),
        })
    }),
    Function("from_json", "json, schema, [options]", |b, mut c| {
        let Settings { label, options, .. } = settings(b, &mut c, 2, true)?;
        let [text, schema] = c.take()?;
        let result = sql::parse_schema(schema.text("The schema")?)?;
        if !result.is_nested() {
            return Err(Error::invalid("The schema must be a struct, an array or a map"));
        }
        let name = format!("from_json_as_{}{label}", types::name(&result));
        Ok(kernel(name, [b.implicit(text, &Utf8)?], result.clone(), move |a| {
            from_json(a[0].as_string(), &result, &options)
        }))
    }),
    Function("to_json", "value, [options]", |b, mut c| {
        let Settings { label, options, .. } = settings(b, &mut c, 1, false)?;
        if !c.type_of(0).is_nested() {
            return Err(expected("a struct, an array or a map", &c.arguments[0]));
        }
        Ok(kernel(format!("to_json{label}"), c.arguments, Utf8, move |a| to_json(&a[0], &options)))
    }),
];

fn parse(text: &str) -> Result<Option<Json<'_>>> {
    Json::parse(text, Allow::ControlCharacters)
}

/// One column of `json_tuple`.
pub(crate) fn json_field(binder: &mut Binder, json: Typed, name: Typed) -> Result<Typed> {
    Call { name: "json_field", ..Call::default() }.with([json, name]).rows(binder, &[Utf8], Utf8, |r| {
        let Some(Json::Object(fields)) = parse(r.text(0))? else { return ok(None::<&str>) };
        ok(fields
            .iter()
            .rfind(|(name, value)| name == r.text(1) && !matches!(value, Json::Null))
            .map(|field| field.1.unquoted()))
    })
}

fn object_keys(texts: &ArrayRef) -> Result<ArrayRef> {
    let mut keys = ListBuilder::with_capacity(StringBuilder::new(), texts.len());
    for text in texts.as_string::<i32>() {
        match parse(text.unwrap_or_default())? {
            Some(Json::Object(fields)) => keys.append_value(fields.into_iter().map(|(name, _)| Some(name))),
            _ => keys.append_null(),
        }
    }
    Ok(Arc::new(keys.finish()))
}

pub(super) struct Settings {
    /// Spells out the options, for a kernel's name.
    pub label: String,
    pub options: Options,
    pub separator: char,
}

/// Removes the map of options, if the call has one at `position`. One that would change the result is never ignored.
pub(super) fn settings(binder: &mut Binder, call: &mut Call, position: usize, parsing: bool) -> Result<Settings> {
    let zone = binder.context.zone.clone();
    let options =
        Options { zone, date: None, timestamp: None, timestamp_ntz: None, fail_fast: false, keep_null_fields: false };
    let mut all = Settings { label: String::new(), options, separator: ',' };
    let Some(given) = call.arguments.split_off(position).pop() else { return Ok(all) };
    let ScalarValue::Map(map) = binder.implicit(given, &types::map(Utf8, Utf8))?.constant("The options")? else {
        return Ok(all);
    };
    for (name, value) in map.keys().as_string::<i32>().iter().zip(map.values().as_string::<i32>()) {
        let (name, value, options) = (name.unwrap_or_default(), value.unwrap_or_default(), &mut all.options);
        let pattern =
            || if parsing { TimePattern::for_parsing(value) } else { TimePattern::for_formatting(value) }.map(Some);
        match (name.to_lowercase().as_str(), value.to_lowercase().as_str()) {
            ("dateformat", _) => options.date = pattern()?,
            ("timestampformat", _) => options.timestamp = pattern()?,
            ("timestampntzformat", _) => options.timestamp_ntz = pattern()?,
            ("timezone", _) => options.zone = Zone::parse(value)?,
            ("mode", mode @ ("permissive" | "failfast")) => options.fail_fast = mode == "failfast",
            ("ignorenullfields", flag @ ("true" | "false")) => options.keep_null_fields = flag == "false",
            ("sep" | "delimiter", _) if let Ok(separator) = value.parse() => all.separator = separator,
            _ => return Err(Error::unsupported(format!("The option {name} = '{value}'"))),
        }
        all.label += &format!(" {name:?}={value:?}");
    }
    Ok(all)
}
