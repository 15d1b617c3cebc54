//! A column's statistics over a row group, a stripe or the file. Java skips rows by all three.

use arrow::datatypes::{Decimal128Type, DecimalType};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnStatistics};

/// Longer strings get bounds in place of their extremes.
const MAX_BOUND_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Statistics {
    pub values: u64,
    pub has_null: bool,
    /// Of integers, dates, unscaled decimals, or timestamps in whole milliseconds.
    pub integers: Option<(i128, i128)>,
    pub floats: Option<(f64, f64)>,
    pub strings: Option<(String, String)>,
    /// A sum that is not finite tells readers that the bounds may overlook a NaN.
    pub float_sum: f64,
    /// The bytes of strings and binary, or the booleans that are true.
    pub total: u64,
}

impl Statistics {
    pub fn merge(&mut self, other: &Self) {
        self.values += other.values;
        self.has_null |= other.has_null;
        widen(&mut self.integers, &other.integers);
        widen(&mut self.floats, &other.floats);
        widen(&mut self.strings, &other.strings);
        self.float_sum += other.float_sum;
        self.total += other.total;
    }

    /// Java expects the message of the column's kind even where it has nothing to say.
    pub fn to_proto(&self, column: &proto::Type) -> ColumnStatistics {
        let mut out = ColumnStatistics {
            number_of_values: Some(self.values),
            has_null: Some(self.has_null),
            ..Default::default()
        };
        let (minimum, maximum) = self.integers.map(|(min, max)| (min as i64, max as i64)).unzip();
        match column.kind() {
            Kind::Boolean => out.bucket_statistics = Some(proto::BucketStatistics { count: vec![self.total] }),
            Kind::Byte | Kind::Short | Kind::Int | Kind::Long => {
                out.int_statistics = Some(proto::IntegerStatistics { minimum, maximum, sum: None });
            }
            Kind::Date => {
                let (minimum, maximum) = (minimum.map(|day| day as i32), maximum.map(|day| day as i32));
                out.date_statistics = Some(proto::DateStatistics { minimum, maximum });
            }
            Kind::Timestamp | Kind::TimestampInstant => {
                let times =
                    proto::TimestampStatistics { minimum_utc: minimum, maximum_utc: maximum, ..Default::default() };
                out.timestamp_statistics = Some(times);
            }
            Kind::Decimal => {
                let spell =
                    |value| Decimal128Type::format_decimal(value, column.precision() as u8, column.scale() as i8);
                let (minimum, maximum) = self.integers.map(|(min, max)| (spell(min), spell(max))).unzip();
                out.decimal_statistics = Some(proto::DecimalStatistics { minimum, maximum, sum: None });
            }
            Kind::Float | Kind::Double => {
                let (minimum, maximum) = self.floats.unzip();
                out.double_statistics = Some(proto::DoubleStatistics { minimum, maximum, sum: Some(self.float_sum) });
            }
            Kind::String | Kind::Varchar | Kind::Char => out.string_statistics = Some(self.string_statistics()),
            Kind::Binary => out.binary_statistics = Some(proto::BinaryStatistics { sum: Some(self.total as i64) }),
            Kind::List | Kind::Map | Kind::Struct | Kind::Union => {}
        }
        out
    }

    fn string_statistics(&self) -> proto::StringStatistics {
        let mut out = proto::StringStatistics { sum: Some(self.total as i64), ..Default::default() };
        let Some((min, max)) = &self.strings else { return out };
        let cut = |text: &str| text.char_indices().find(|&(at, letter)| at >= MAX_BOUND_BYTES && letter != char::MAX);
        match cut(min) {
            Some((at, _)) => out.lower_bound = Some(min[..at].to_owned()),
            None => out.minimum = Some(min.clone()),
        }
        match cut(max) {
            Some((at, _)) => out.upper_bound = Some(format!("{}{}", &max[..at], char::MAX)),
            None => out.maximum = Some(max.clone()),
        }
        out
    }
}

fn widen<T: PartialOrd + Clone>(bounds: &mut Option<(T, T)>, other: &Option<(T, T)>) {
    let Some(other) = other else { return };
    let (min, max) = bounds.get_or_insert_with(|| other.clone());
    if other.0 < *min {
        min.clone_from(&other.0);
    }
    if other.1 > *max {
        max.clone_from(&other.1);
    }
}
