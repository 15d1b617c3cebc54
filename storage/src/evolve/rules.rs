//! Which type changes a table may undergo.

use crate::spec::DataType;
use crate::spec::TypeKind::{self, *};

/// Whether Java allows `ALTER COLUMN TYPE`, and can therefore still read the old files.
///
/// `allow_explicit` is the opposite of the option `disable-explicit-type-casting`. An array, map or row changes
/// through its children, never as a whole.
pub fn can_convert(from: &DataType, to: &DataType, allow_explicit: bool) -> bool {
    if from.nullable && !to.nullable && !allow_explicit {
        return false;
    }
    from.kind == to.kind || is_implicit(&from.kind, &to.kind) || allow_explicit && is_explicit(&from.kind, to)
}

fn is_implicit(from: &TypeKind, to: &TypeKind) -> bool {
    match (from, to) {
        (TinyInt, SmallInt) | (TinyInt | SmallInt, Int) | (TinyInt | SmallInt | Int, BigInt) => true,
        (Double, Float) => false,
        (_, Float | Double | Decimal { .. }) => is_number(from),
        (Char(_), Char(_)) | (Char(_) | VarChar(_), VarChar(_)) => true,
        (Binary(_), Binary(_)) | (Binary(_) | VarBinary(_), VarBinary(_)) => true,
        (Timestamp(_), Date | Time(_)) | (Timestamp(_) | TimestampLtz(_), Timestamp(_) | TimestampLtz(_)) => true,
        _ => false,
    }
}

fn is_explicit(from: &TypeKind, to: &DataType) -> bool {
    match (from, &to.kind) {
        (Multiset(_), _) => false,
        // Java registers these casts for exactly one target type.
        (Date | Time(_) | Timestamp(_) | TimestampLtz(_), Char(_) | VarChar(_)) => {
            *to == DataType::nullable(TypeKind::STRING)
        }
        (_, Char(_) | VarChar(_)) => true,
        (Char(_) | VarChar(_), to) => !to.is_nested(),
        (VarBinary(_), Binary(_)) | (TinyInt | SmallInt | Int | BigInt, Boolean) => true,
        (Int | BigInt | Date | Time(_), Timestamp(_) | TimestampLtz(_)) => true,
        (Timestamp(_) | TimestampLtz(_), Int | BigInt | Date | Time(_)) => true,
        (from, to) => (*from == Boolean || is_number(from)) && is_number(to),
    }
}

fn is_number(kind: &TypeKind) -> bool {
    matches!(kind, TinyInt | SmallInt | Int | BigInt | Float | Double | Decimal { .. })
}
