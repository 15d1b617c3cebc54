//! The commonest filters on strings, made ready once for a whole scan.
//!
//! Arrow calls `memcmp` for every row of an equality, and compiles a regular expression for every batch of a LIKE.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, StringArray};
use arrow::buffer::BooleanBuffer;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, LikeExpr, Literal};
use datafusion::physical_expr::utils::split_disjunction;
use memchr::memmem::Finder;

type Expr = Arc<dyn PhysicalExpr>;

/// Each value takes a pass over the rows, so beyond this many DataFusion's hash set is faster.
const MOST_VALUES: usize = 4;

#[derive(Debug)]
pub(super) enum TextTest {
    AnyOf(Vec<String>),
    /// A pattern whose only wildcards are `%`: what stands before the first, between them, and after the last.
    Like {
        start: String,
        middle: Vec<Finder<'static>>,
        end: String,
        negated: bool,
    },
}

fn text(expr: &Expr) -> Option<&str> {
    let ScalarValue::Utf8(text) = expr.downcast_ref::<Literal>()?.value() else { return None };
    text.as_deref()
}

/// The values that `expr` compares its column with.
fn values(expr: &Expr) -> Option<Vec<&str>> {
    if let Some(list) = expr.downcast_ref::<InListExpr>() {
        return list
            .list()
            .iter()
            .map(text)
            .collect::<Option<_>>()
            .filter(|_| list.expr().is::<Column>() && !list.negated());
    }
    let equal =
        expr.downcast_ref::<BinaryExpr>().filter(|test| *test.op() == Operator::Eq && test.left().is::<Column>());
    Some(vec![text(equal?.right())?])
}

impl TextTest {
    /// `expr` reads just one column.
    pub fn of(expr: &Expr) -> Option<Self> {
        if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let is_plain = |pattern: &&str| !like.case_insensitive() && !pattern.contains(['_', '\\']);
            let pattern = text(like.pattern()).filter(is_plain).filter(|_| like.expr().is::<Column>())?;
            let [start, middle @ .., end] = &pattern.split('%').collect::<Vec<_>>()[..] else { return None };
            let middle = middle.iter().map(|piece| Finder::new(piece).into_owned()).collect();
            return Some(Self::Like {
                start: start.to_string(),
                middle,
                end: end.to_string(),
                negated: like.negated(),
            });
        }
        let all = split_disjunction(expr).into_iter().map(values).collect::<Option<Vec<_>>>()?.concat();
        (1..=MOST_VALUES).contains(&all.len()).then(|| Self::AnyOf(all.into_iter().map(str::to_owned).collect()))
    }

    pub fn evaluate(&self, texts: &StringArray) -> BooleanArray {
        let passes = match self {
            Self::AnyOf(values) => {
                let each = values.iter().map(|value| equals(texts, value.as_bytes()));
                each.reduce(|some, others| &some | &others).unwrap_or_else(|| BooleanBuffer::new_unset(texts.len()))
            }
            Self::Like { start, middle, end, negated } => BooleanBuffer::collect_bool(texts.len(), |row| {
                let mut rest = Some(texts.value(row).as_bytes());
                if !(start.is_empty() && end.is_empty()) {
                    rest = rest.and_then(|text| text.strip_prefix(start.as_bytes())?.strip_suffix(end.as_bytes()));
                }
                let after = |text: &'_ [u8], at: usize, piece: &Finder| {
                    Some(at + piece.find(&text[at..])? + piece.needle().len())
                };
                rest.and_then(|text| middle.iter().try_fold(0, |at, piece| after(text, at, piece))).is_some()
                    != *negated
            }),
        };
        BooleanArray::new(passes, texts.nulls().cloned())
    }
}

/// Compares lengths and the first eight bytes without a branch, and the rest only where those agree.
fn equals(texts: &StringArray, wanted: &[u8]) -> BooleanBuffer {
    let word = |bytes: &[u8]| {
        let padded = || std::array::from_fn(|at| bytes.get(at).map_or(0, |byte| *byte));
        u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded))
    };
    let (offsets, data, head) = (texts.value_offsets(), texts.value_data(), word(wanted));
    let mask = !u64::MAX.checked_shl(8 * wanted.len().min(8) as u32).unwrap_or(0);
    let alike = BooleanBuffer::collect_bool(texts.len(), |row| {
        let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
        (end - start == wanted.len()) & (word(&data[start..]) & mask == head)
    });
    if wanted.len() <= 8 {
        return alike;
    }
    let mut equal = arrow::array::BooleanBufferBuilder::new(texts.len());
    equal.append_buffer(&alike);
    alike.set_indices().for_each(|row| equal.set_bit(row, texts.value(row).as_bytes() == wanted));
    equal.finish()
}
