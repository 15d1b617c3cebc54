//! Numbers as decimal digits, which is how Spark parses, rounds and prints them.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
}

impl Rounding {
    /// Whether a magnitude grows by one. `rest` is how what was cut off, which is not zero, compares with a half.
    fn goes_up(self, negative: bool, odd: bool, rest: std::cmp::Ordering) -> bool {
        match self {
            Self::HalfUp => rest.is_ge(),
            Self::HalfEven => rest.is_gt() || (rest.is_eq() && odd),
            Self::Floor => negative,
            Self::Ceiling => !negative,
        }
    }

    /// `value` divided by ten to the power of `digits`.
    pub fn shorten(self, value: i128, digits: u32) -> i128 {
        let unit = 10u128.checked_pow(digits).unwrap_or(u128::MAX);
        let (kept, rest) = (value.unsigned_abs() / unit, value.unsigned_abs() % unit);
        let up = rest != 0 && self.goes_up(value < 0, kept % 2 == 1, rest.cmp(&(unit - rest)));
        (kept + u128::from(up)) as i128 * value.signum()
    }
}

/// A decimal number as written: `digits` times ten to the power of `-scale`.
#[derive(Clone)]
pub(crate) struct Number {
    pub negative: bool,
    /// Without leading zeros.
    digits: Vec<u8>,
    scale: i64,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let written = || whole.bytes().chain(fraction.bytes());
        if written().next().is_none() || !written().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self {
            negative: mantissa.starts_with('-'),
            digits: written().map(|byte| byte - b'0').skip_while(|&digit| digit == 0).collect(),
            scale: fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?),
        })
    }

    /// The shortest digits that read back as `value`, if it is finite.
    pub fn of_double(value: f64) -> Option<Self> {
        Self::parse(&format!("{value:e}"))
    }

    pub fn of_unscaled(value: i128, scale: i8) -> Self {
        let text = value.unsigned_abs().to_string();
        let digits = text.bytes().map(|byte| byte - b'0').skip_while(|&digit| digit == 0).collect();
        Self { negative: value < 0, digits, scale: scale.into() }
    }

    /// The precision and scale that hold the number exactly.
    pub fn exact_type(&self) -> (i64, i64) {
        let scale = self.scale.max(0);
        ((self.digits.len() as i64 - self.scale.min(0)).max(scale).max(1), scale)
    }

    fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// The power of ten of the first digit.
    pub fn exponent(&self) -> i64 {
        if self.is_zero() { 0 } else { self.digits.len() as i64 - 1 - self.scale }
    }

    /// Times ten to the power of `exponent`.
    pub fn shift(self, exponent: i64) -> Self {
        Self { scale: self.scale - exponent, ..self }
    }

    /// The unscaled value, rounded half up, if it fits.
    pub fn to_decimal(&self, precision: u8, scale: i8) -> Option<i128> {
        let kept = self.digits.len() as i64 + i64::from(scale) - self.scale;
        if self.digits.is_empty() || kept < 0 {
            return Some(0);
        }
        if kept > precision.into() {
            return None;
        }
        let digit = |position: i64| i128::from(self.digits.get(position as usize).copied().unwrap_or(0));
        let value = (0..kept).fold(0, |value, position| value * 10 + digit(position)) + i128::from(digit(kept) >= 5);
        (value < 10i128.pow(precision.into())).then_some(if self.negative { -value } else { value })
    }

    /// With at most `places` digits after the point.
    pub fn round(mut self, places: i64, rounding: Rounding) -> Self {
        if places >= self.scale {
            return self;
        }
        let kept = self.digits.len() as i64 - (self.scale - places);
        let rest = self.digits.split_off(kept.max(0) as usize);
        let inexact = |digits: &[u8]| digits.iter().any(|&digit| digit != 0);
        let versus_half = match rest.split_first() {
            Some((first, others)) if kept >= 0 => first.cmp(&5).then(inexact(others).cmp(&false)),
            _ => std::cmp::Ordering::Less,
        };
        let odd = self.digits.last().is_some_and(|digit| digit % 2 == 1);
        if inexact(&rest) && rounding.goes_up(self.negative, odd, versus_half) {
            let last = self.digits.iter().rposition(|&digit| digit != 9);
            self.digits[last.map_or(0, |last| last + 1)..].fill(0);
            match last {
                Some(last) => self.digits[last] += 1,
                None => self.digits.insert(0, 1),
            }
        }
        Self { scale: places, ..self }
    }

    pub fn to_double(&self) -> f64 {
        let digits: String = self.digits.iter().map(|digit| char::from(b'0' + digit)).collect();
        let sign = if self.negative && !self.is_zero() { "-" } else { "" };
        format!("{sign}0{digits}e{}", -self.scale).parse().unwrap_or(f64::NAN)
    }

    /// The digits before the point, without leading zeros, and the first `places` after it.
    pub fn parts(&self, places: usize) -> (String, String) {
        let point = if self.is_zero() { 0 } else { self.digits.len() as i64 - self.scale };
        let digit = |position: i64| {
            char::from(b'0' + usize::try_from(position).ok().and_then(|i| self.digits.get(i)).unwrap_or(&0))
        };
        ((0..point).map(digit).collect(), (point..point + places as i64).map(digit).collect())
    }
}

/// `digits` with a comma before every `size` of them, counted from the right.
pub(crate) fn grouped(digits: &str, size: usize) -> String {
    let mut text = String::with_capacity(digits.len() * 2);
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && size > 0 && (digits.len() - position).is_multiple_of(size) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}
