//! The paths of `get_json_object`, such as `$.lines[*].price`.

use std::borrow::Cow;

use super::Json;

enum Step {
    Field(String),
    Index(usize),
    /// `[*]`
    Each,
}

pub(crate) struct Path(Vec<Step>);

/// How a value that the path ends at is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// A string loses its quotes.
    Bare,
    Json,
    /// An array gives its elements.
    Flat,
}

impl Path {
    /// `None` for a path that matches nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut steps) = (text.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let (step, after) = if let Some(quoted) = rest.strip_prefix("['") {
                let (name, after) = quoted.split_once('\'')?;
                (Step::Field(name.to_owned()), after.strip_prefix(']')?)
            } else if let Some(bracketed) = rest.strip_prefix('[') {
                let (index, after) = bracketed.split_once(']')?;
                (if index == "*" { Step::Each } else { Step::Index(index.trim_start().parse().ok()?) }, after)
            } else {
                let dotted = rest.strip_prefix('.')?.trim_start();
                let (name, after) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
                (Step::Field(name.to_owned()), after)
            };
            if matches!(&step, Step::Field(name) if name.is_empty() || name == "*") {
                return None;
            }
            steps.push(step);
            rest = after;
        }
        Some(Self(steps))
    }

    pub fn select<'a>(&self, document: &Json<'a>) -> Option<Cow<'a, str>> {
        let mut found = Vec::new();
        select(document, &self.0, Style::Bare, &mut found).then(|| found.pop())?
    }
}

fn bracketed<'a>(items: &[Cow<'a, str>]) -> Cow<'a, str> {
    format!("[{}]", items.join(",")).into()
}

/// Appends what `steps` lead to, and says whether that is anything.
fn select<'a>(value: &Json<'a>, steps: &[Step], style: Style, out: &mut Vec<Cow<'a, str>>) -> bool {
    let each = |items: &[Json<'a>], steps: &[Step], style: Style, out: &mut Vec<Cow<'a, str>>| {
        items.iter().filter(|item| select(item, steps, style, out)).count()
    };
    match (value, steps) {
        (Json::Array(items), []) if style == Style::Flat => each(items, steps, style, out) > 0,
        (_, []) => {
            out.push(if style == Style::Bare { value.unquoted() } else { value.compact().into() });
            true
        }
        (Json::Object(fields), [Step::Field(wanted), rest @ ..]) => fields
            .iter()
            .any(|(name, field)| name == wanted && !matches!(field, Json::Null) && select(field, rest, style, out)),
        (Json::Array(items), [Step::Index(index), rest @ ..]) => {
            let style = if matches!(rest.first(), Some(Step::Each)) { Style::Json } else { style };
            items.get(*index).is_some_and(|item| select(item, rest, style, out))
        }
        (Json::Array(items), [Step::Each, rest @ ..]) => {
            let (rest, inner, always_array) = match rest {
                [Step::Each, rest @ ..] => (rest, Style::Flat, true),
                _ => (rest, if style == Style::Flat { style } else { Style::Json }, style == Style::Json),
            };
            let mut found = Vec::new();
            let count = each(items, rest, inner, &mut found);
            // The outermost wildcard gives a single match without brackets.
            match count {
                0 if !always_array => {}
                1 if !always_array => out.push(found.join(",").into()),
                _ => out.push(bracketed(&found)),
            }
            count > 0
        }
        _ => false,
    }
}
