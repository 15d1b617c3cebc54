//! Numbers to and from text by a pattern.

use arrow::datatypes::DataType::{self, Decimal128, Float64, Utf8};

use super::call::ANY;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::number::{Number, Rounding, grouped};
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::engine::types::{self, MAX_PRECISION};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("format_number", "number, places_or_pattern", format_number),
    Function("to_number", "text, format", |b, c| {
        let picture = Picture::new(c.arguments[1].text("The format")?)?;
        c.rows(b, &[Utf8], picture.data_type(), move |r| {
            let shown = || r.text(0).chars().take(100).collect::<String>();
            let mismatch =
                || Error::invalid(format!("The string '{}' does not match the format '{}'", shown(), r.text(1)));
            ok(picture.read(r.text(0)).ok_or_else(mismatch)?)
        })
    }),
    Function("try_to_number", "text, format", |b, c| Ok(super::call(b, "to_number", c.arguments)?.lenient())),
    Function("to_char to_varchar", "number, format", |b, c| {
        let picture = Picture::new(c.arguments[1].text("The format")?)?;
        let (precision, scale) = types::decimal_for(&c.type_of(0));
        c.rows(b, &[Decimal128(precision, scale), Utf8], Utf8, move |r| {
            ok(picture.write(Number::of_unscaled(r.unscaled(0), scale)))
        })
    }),
];

/// What is used of a pattern of Java's `DecimalFormat`, such as `#,##0.00`.
struct Layout {
    prefix: String,
    suffix: String,
    group: usize,
    least_whole: usize,
    least_places: usize,
    most_places: usize,
}

impl Layout {
    fn with_places(places: usize) -> Self {
        let places = places.min(340);
        let (prefix, suffix) = Default::default();
        Self { prefix, suffix, group: 3, least_whole: 1, least_places: places, most_places: places }
    }

    fn new(pattern: &str) -> Result<Self> {
        let is_digits = |c| matches!(c, '#' | '0' | ',' | '.');
        let (prefix, rest) = pattern.split_at(pattern.find(is_digits).unwrap_or(pattern.len()));
        let (digits, suffix) = rest.split_at(rest.find(|c| !is_digits(c)).unwrap_or(rest.len()));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if pattern.is_empty() {
            return Ok(Self::with_places(0));
        }
        if digits.is_empty()
            || pattern.contains([';', '\'', '¤', '‰'])
            || suffix.starts_with('E')
            || suffix.contains(is_digits)
            || fraction.contains([',', '.'])
        {
            return Err(Error::unsupported(format!(
                "The number pattern '{}'",
                pattern.chars().take(80).collect::<String>()
            )));
        }
        let has_zeros = digits.contains('0');
        Ok(Self {
            prefix: prefix.to_owned(),
            suffix: suffix.to_owned(),
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            least_whole: if has_zeros { whole.matches('0').count() } else { usize::from(!whole.is_empty()) },
            least_places: fraction.matches('0').count().max(usize::from(!has_zeros && whole.is_empty())),
            most_places: fraction.len().min(340),
        })
    }

    fn write(&self, row: &Row, scale: Option<i8>) -> String {
        let percent = if self.prefix.contains('%') || self.suffix.contains('%') { 2 } else { 0 };
        let (places, value) = (self.most_places, row.double(0) * 10f64.powi(percent));
        let number = match (scale, Number::of_double(value)) {
            (Some(scale), _) => Number::of_unscaled(row.unscaled(0), scale).shift(percent.into()),
            (_, Some(shortest)) if shortest.exact_type().1 <= places as i64 => shortest,
            // A tie among the printed digits is decided by the binary value.
            (_, Some(shortest)) => Number::parse(&format!("{value:.places$}")).unwrap_or(shortest),
            _ if value.is_nan() => return "NaN".into(),
            _ => return format!("{}{}∞{}", if value < 0.0 { "-" } else { "" }, self.prefix, self.suffix),
        };
        let sign = if number.negative { "-" } else { "" };
        let (whole, fraction) = number.round(places as i64, Rounding::HalfEven).parts(places);
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(self.least_places).min(places)];
        let zeros = self.least_whole.max(usize::from(fraction.is_empty())).saturating_sub(whole.len());
        let (whole, point) =
            (grouped(&("0".repeat(zeros) + &whole), self.group), if fraction.is_empty() { "" } else { "." });
        [sign, &self.prefix, &whole, point, fraction, &self.suffix].concat()
    }
}

fn format_number(binder: &mut Binder, call: Call) -> Result<Typed> {
    let exact = types::as_decimal(&call.type_of(0));
    let (number, scale) =
        (exact.map_or(Float64, |(precision, scale)| Decimal128(precision, scale)), exact.map(|t| t.1));
    if call.type_of(1) == Utf8 {
        let layout = call.compiled(1, Layout::new)?;
        return call.rows(binder, &[number, ANY], Utf8, move |r| ok(layout.of(r)?.write(r, scale)));
    }
    call.rows(binder, &[number, DataType::Int32], Utf8, move |r| match usize::try_from(r.int(1)) {
        Ok(places) => ok(Layout::with_places(places).write(r, scale)),
        Err(_) => Ok(Value::Null),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// `S`
    PlusOrMinus,
    /// `MI`
    Minus,
    /// `PR`
    Brackets,
}

/// A format of `to_number` and `to_char`, such as `$999,990.00MI`.
struct Picture {
    leading: Option<Sign>,
    dollar: bool,
    /// Of `0`, `9` and `,`.
    whole: String,
    /// `None` if there is no point.
    places: Option<usize>,
    trailing: Option<Sign>,
}

impl Picture {
    fn new(format: &str) -> Result<Self> {
        let upper = format.to_uppercase().replace('G', ",").replace('D', ".");
        let mut rest = upper.as_str();
        let mut eat = |word: &str| rest.strip_prefix(word).map(|after| rest = after).is_some();
        let signs = [("S", Sign::PlusOrMinus), ("MI", Sign::Minus), ("PR", Sign::Brackets)];
        let (leading, dollar) = (signs[..2].iter().find(|sign| eat(sign.0)).map(|sign| sign.1), eat("$"));
        let (digits, rest) = rest.split_at(rest.find(|c| !"09,.".contains(c)).unwrap_or(rest.len()));
        let trailing = signs.iter().find(|sign| sign.0 == rest).map(|sign| sign.1);
        let (whole, fraction) =
            digits.split_once('.').map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
        let is_valid = (rest.is_empty() || trailing.is_some_and(|sign| Some(sign) != leading))
            && (1..=MAX_PRECISION.into()).contains(&digits.matches(['0', '9']).count())
            && (whole.is_empty() || whole.split(',').all(|group| !group.is_empty()))
            && !fraction.is_some_and(|fraction| fraction.contains([',', '.']));
        if !is_valid {
            return Err(Error::invalid(format!(
                "'{}' is not a format of numbers",
                format.chars().take(80).collect::<String>()
            )));
        }
        Ok(Self { leading, dollar, whole: whole.to_owned(), places: fraction.map(str::len), trailing })
    }

    fn whole_digits(&self) -> usize {
        self.whole.matches(['0', '9']).count()
    }

    fn data_type(&self) -> DataType {
        let places = self.places.unwrap_or(0);
        Decimal128((self.whole_digits() + places) as u8, places as i8)
    }

    /// The unscaled value.
    fn read(&self, text: &str) -> Option<i128> {
        let text: String = text.chars().filter(|c| !c.is_whitespace()).collect();
        let (mut rest, mut negative) = (text.as_str(), false);
        if self.trailing == Some(Sign::Brackets)
            && let Some(inner) = rest.strip_prefix('<')
        {
            (rest, negative) = (inner.strip_suffix('>')?, true);
        }
        let allowed = |sign: Option<Sign>, c: char| match sign {
            Some(Sign::PlusOrMinus) => c == '-' || c == '+',
            other => other == Some(Sign::Minus) && c == '-',
        };
        let unsigned = rest.strip_prefix(|c| allowed(self.leading, c)).unwrap_or(rest);
        let unsigned = unsigned.strip_suffix(|c| allowed(self.trailing, c)).unwrap_or(unsigned);
        negative ^= rest.matches('-').count() % 2 == 1;
        let digits = if self.dollar { unsigned.strip_prefix('$')? } else { unsigned };
        let (whole, fraction) = digits.split_once('.').filter(|_| self.places.is_some()).unwrap_or((digits, ""));
        let (mut groups, places) = (whole.rsplit(','), self.places.unwrap_or(0));
        // A group that starts with 0 must be full, and the others may be shorter.
        let fits = self.whole.rsplit(',').all(|wanted| {
            let given = groups.next().unwrap_or_default().len();
            if wanted.starts_with('0') { given == wanted.len() } else { given <= wanted.len() }
        });
        let digits = whole.replace(',', "") + fraction;
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit()) && fraction.len() <= places;
        let value: i128 = digits.parse().ok().filter(|_| fits && is_plain && groups.next().is_none())?;
        Some(value * 10i128.pow((places - fraction.len()) as u32) * if negative { -1 } else { 1 })
    }

    /// The text has the format's length. Digits that do not fit are all shown as `#`.
    fn write(&self, number: Number) -> String {
        let (negative, places) = (number.negative, self.places.unwrap_or(0));
        // A sign takes the place of a lone zero before the point.
        let opens_with_sign = match (self.leading, self.trailing) {
            _ if self.dollar => false,
            (Some(Sign::PlusOrMinus), _) => true,
            (Some(_), _) | (_, Some(Sign::Brackets)) => negative,
            _ => false,
        };
        let (mut whole, mut fraction) = number.parts(MAX_PRECISION.into());
        if whole.len() > self.whole_digits() || fraction.trim_end_matches('0').len() > places {
            (whole, fraction) = ("#".repeat(self.whole_digits()), "#".repeat(places));
        } else if whole.is_empty() && self.whole_digits() > 0 && places > 0 && !opens_with_sign {
            whole.push('0');
        }
        let (mut digits, mut padding) = (whole.chars(), self.whole_digits() - whole.len());
        let mut body = String::new();
        for (position, group) in self.whole.split(',').enumerate() {
            if position > 0 {
                body.push(if body.ends_with([' ', '#']) { ' ' } else { ',' });
            }
            let blank = group.len().min(padding);
            padding -= blank;
            body.extend(std::iter::repeat_n(if group.starts_with('0') { '0' } else { ' ' }, blank));
            body.extend(digits.by_ref().take(group.len() - blank));
        }
        if self.places.is_some() {
            body.extend([if places > 0 { "." } else { " " }, &fraction[..places]]);
        }
        let sign = |sign: Option<Sign>| match (sign, negative) {
            (None, _) => "",
            (Some(Sign::Brackets), _) => {
                if negative {
                    ">"
                } else {
                    "  "
                }
            }
            (_, true) => "-",
            (Some(Sign::PlusOrMinus), _) => "+",
            (Some(Sign::Minus), _) => " ",
        };
        let opening = if negative && self.trailing == Some(Sign::Brackets) { "<" } else { "" };
        // A sign stands next to the first digit, and a dollar sign at the very start.
        let blanks = if self.dollar { 0 } else { body.len() - body.trim_start().len() };
        let dollar = if self.dollar { "$" } else { "" };
        [&body[..blanks], opening, sign(self.leading), dollar, &body[blanks..], sign(self.trailing)].concat()
    }
}
