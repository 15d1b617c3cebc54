//! Numbers as people write them.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

/// The most digits that a DECIMAL holds.
pub const MAX_PRECISION: usize = 38;
/// Spreadsheets shorten integers from this many digits on to the likes of `1.23457E+11`.
const SHORTENED_DIGITS: usize = 12;

impl DecimalMark {
    /// Rewrites a number with a point and without grouping. Fails if the groups are not of three digits.
    pub fn normalise(self, text: &str) -> Option<Cow<'_, str>> {
        let (mark, group) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        if !text.bytes().any(|byte| byte == b',' || char::from(byte) == group) {
            return Some(text.into());
        }
        let (whole, fraction) = text.split_at(text.find(mark).unwrap_or(text.len()));
        let grouped = whole.trim_start_matches(['+', '-']).split_once(group).is_none_or(|(first, rest)| {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.split(group).all(|digits| digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit()))
        });
        (grouped && !fraction.contains(group)).then(|| text.replace(group, "").replace(mark, ".").into())
    }
}

/// The parts of a normalised number.
pub struct Number<'a> {
    text: &'a str,
    pub whole: &'a str,
    pub fraction: Option<&'a str>,
    pub exponent: Option<i16>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map(digits).map_or((None, rest), |(f, rest)| (Some(f), rest));
        let exponent = if rest.is_empty() { None } else { Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?) };
        (!whole.is_empty() || fraction.is_some_and(|f| !f.is_empty())).then_some(Self {
            text,
            whole,
            fraction,
            exponent,
        })
    }

    /// Whether reading it as a number would drop something: `007`, the telephone number `+4930123`, `3.` or `12E3`.
    pub fn looks_like_a_code(&self) -> bool {
        (self.whole.len() > 1 && self.whole.starts_with('0'))
            || self.fraction == Some("")
            || (self.fraction.is_none() && self.text.starts_with('+'))
            || (self.fraction.is_none() && self.exponent.is_some() && !self.text[1..].contains(['+', '-']))
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole.bytes().chain(self.fraction.unwrap_or("").bytes())
    }

    /// Whether the nearest DOUBLE prints as the same digits.
    pub fn survives_as_double(&self) -> bool {
        if self.exponent.is_none() && self.text.len() <= f64::DIGITS as usize {
            return true;
        }
        let digits: String = self.digits().map(char::from).collect();
        let significant = digits.trim_matches('0');
        significant.is_empty()
            || self.text.parse::<f64>().is_ok_and(|value| {
                // No DOUBLE has more digits than this.
                let precision = (significant.len() - 1).min(800);
                [format!("{:e}", value.abs()), format!("{:.precision$e}", value.abs())].iter().any(|printed| {
                    printed.split('e').next().is_some_and(|digits| digits.replace('.', "") == significant)
                })
            })
    }

    /// The value times ten to the `scale`, if that is an integer.
    pub fn unscaled(&self, scale: i8) -> Result<i128, &'static str> {
        const TOO_LARGE: &str = "is out of range for";
        let written = self.whole.len() + self.fraction.map_or(0, str::len);
        let padding = i64::from(self.exponent.unwrap_or(0)) - (written - self.whole.len()) as i64;
        if padding > 0 && self.fraction.is_some() && written + padding as usize >= SHORTENED_DIGITS {
            return Err("has lost its last digits, as long numbers do in a spreadsheet, so it is not an exact");
        }
        let shift = padding + i64::from(scale);
        let kept = written.saturating_sub((-shift).max(0) as usize);
        if self.digits().skip(kept).any(|digit| digit != b'0') {
            return Err("has too many decimal places for");
        }
        let push = |value: i128, digit: u8| value.checked_mul(10)?.checked_add((digit - b'0').into());
        let zeros = std::iter::repeat_n(b'0', shift.max(0) as usize);
        let value = self.digits().take(kept).chain(zeros).try_fold(0, push).ok_or(TOO_LARGE)?;
        Ok(if self.text.starts_with('-') { -value } else { value })
    }
}

/// NaN and the infinities, as our own output, Java and Python write them.
pub fn is_special_float(text: &str) -> bool {
    matches!(text, "NaN" | "nan" | "Infinity" | "-Infinity" | "inf" | "-inf")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grouping_must_be_in_threes() {
        for (text, point, comma) in [
            ("1,234.5", Some("1234.5"), None),
            ("-1.234,5", None, Some("-1234.5")),
            ("1,234", Some("1234"), Some("1.234")),
            ("0,234", None, Some("0.234")),
            ("12,5", None, Some("12.5")),
            ("12.5", Some("12.5"), None),
        ] {
            assert_eq!(DecimalMark::Point.normalise(text).as_deref(), point, "{text}");
            assert_eq!(DecimalMark::Comma.normalise(text).as_deref(), comma, "{text}");
        }
    }

    #[test]
    fn unscaling_is_exact_or_fails() {
        let unscaled = |text, scale| Number::parse(text).unwrap().unscaled(scale).ok();
        assert_eq!(unscaled("-12.5", 2), Some(-1250));
        assert_eq!(unscaled("5.000", 0), Some(5));
        assert_eq!(unscaled("1.5e3", 0), Some(1500));
        assert_eq!(unscaled("0E-10", 2), Some(0));
        for inexact in ["1.005", "1e-3", "1e99", "1.23457E+15"] {
            assert_eq!(unscaled(inexact, 2), None, "{inexact}");
        }
    }

    #[test]
    fn doubles_hold_only_some_long_numbers() {
        let survives = |text| Number::parse(text).unwrap().survives_as_double();
        assert!(["0.30000000000000004", "0.10000000000000001", "1e300", "0.0e5"].into_iter().all(survives));
        assert!(!["9007199254740993", "12345678901234567.89", "1e999", "1e-999"].into_iter().any(survives));
    }
}
