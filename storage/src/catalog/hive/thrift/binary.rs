//! Thrift's binary protocol.

use std::io::{self, Read};

use super::value::*;

const VERSION_1: [u8; 3] = [0x80, 0x01, 0x00];
const CALL: u8 = 1;
const EXCEPTION: u8 = 3;
const STOP: u8 = 0;
const MAX_DEPTH: usize = 32;

pub(super) struct Message {
    /// The call failed in a way that its definition does not list.
    pub is_exception: bool,
    pub sequence: i32,
    pub body: Record,
}

pub(super) fn encode_call(method: &str, sequence: i32, arguments: &Record) -> Vec<u8> {
    let mut out = VERSION_1.to_vec();
    out.push(CALL);
    put_bytes(&mut out, method.as_bytes());
    out.extend(sequence.to_be_bytes());
    put_record(&mut out, arguments);
    out
}

/// Memory grows with the bytes that arrive, whatever sizes they claim.
pub(super) fn decode_message(input: &mut impl Read) -> io::Result<Message> {
    let [version @ .., kind] = array::<4>(input)?;
    if version != VERSION_1 {
        return Err(malformed("its reply is not in Thrift's binary protocol"));
    }
    bytes(input)?;
    let sequence = i32::from_be_bytes(array(input)?);
    Ok(Message { is_exception: kind == EXCEPTION, sequence, body: record(input, 0)? })
}

fn width(code: u8) -> Option<usize> {
    match code {
        BOOL | BYTE => Some(1),
        I16 => Some(2),
        I32 => Some(4),
        I64 | DOUBLE => Some(8),
        _ => None,
    }
}

fn put_size(out: &mut Vec<u8>, size: usize) {
    out.extend((size as u32).to_be_bytes());
}

/// Bytes after their length, which is also what a frame is.
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_size(out, bytes.len());
    out.extend(bytes);
}

fn put_record(out: &mut Vec<u8>, record: &Record) {
    for (id, value) in &record.0 {
        out.push(value.type_code());
        out.extend(id.to_be_bytes());
        put(out, value);
    }
    out.push(STOP);
}

fn put(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Fixed(code, number) => out.extend(&number.to_be_bytes()[8 - width(*code).unwrap_or(8)..]),
        Value::Binary(bytes) => put_bytes(out, bytes),
        Value::Record(record) => put_record(out, record),
        Value::Map { key, value, entries } => {
            out.extend([*key, *value]);
            put_size(out, entries.len());
            entries.iter().flat_map(|(key, value)| [key, value]).for_each(|part| put(out, part));
        }
        Value::Items { item, items, .. } => {
            out.push(*item);
            put_size(out, items.len());
            items.iter().for_each(|item| put(out, item));
        }
    }
}

pub(super) fn malformed(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

pub(super) fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn size(input: &mut impl Read) -> io::Result<usize> {
    usize::try_from(i32::from_be_bytes(array(input)?)).map_err(|_| malformed("its reply has a negative size"))
}

pub(super) fn bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let size = size(input)?;
    let mut bytes = Vec::with_capacity(size.min(1 << 16));
    if input.take(size as u64).read_to_end(&mut bytes)? < size {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

fn record(input: &mut impl Read, depth: usize) -> io::Result<Record> {
    let mut record = Record::default();
    loop {
        let [code] = array(input)?;
        if code == STOP {
            return Ok(record);
        }
        let id = i16::from_be_bytes(array(input)?);
        record.0.insert(id, value(input, code, depth + 1)?);
    }
}

fn value(input: &mut impl Read, code: u8, depth: usize) -> io::Result<Value> {
    if depth > MAX_DEPTH {
        return Err(malformed("its reply is nested too deeply"));
    }
    if let Some(width) = width(code) {
        let mut bytes = [0; 8];
        input.read_exact(&mut bytes[..width])?;
        return Ok(Value::Fixed(code, i64::from_be_bytes(bytes) >> (64 - 8 * width)));
    }
    Ok(match code {
        BINARY => Value::Binary(bytes(input)?),
        RECORD => Value::Record(record(input, depth)?),
        MAP => {
            let [key, item] = array(input)?;
            let entries =
                (0..size(input)?).map(|_| Ok((value(input, key, depth + 1)?, value(input, item, depth + 1)?)));
            Value::Map { key, value: item, entries: entries.collect::<io::Result<_>>()? }
        }
        SET | LIST => {
            let [item] = array(input)?;
            let items = (0..size(input)?).map(|_| value(input, item, depth + 1)).collect::<io::Result<_>>()?;
            Value::Items { container: code, item, items }
        }
        _ => return Err(malformed(format!("its reply has a value of the unknown type {code}"))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call of `f` with an i16, a double, a set of bytes, and a map from text to records.
    const MESSAGE: &[u8] = b"\x80\x01\x00\x01\0\0\0\x01f\0\0\0\x07\
        \x06\0\x01\xff\xfe\
        \x04\0\x02\xbf\xf0\0\0\0\0\0\0\
        \x0e\0\x03\x03\0\0\0\x02\x80\x7f\
        \x0d\x01\x00\x0b\x0c\0\0\0\x01\0\0\0\x01k\x02\0\x09\x01\0\
        \0";

    #[test]
    fn fields_that_nobody_reads_are_written_back() {
        let message = decode_message(&mut &MESSAGE[..]).unwrap();
        assert_eq!(message.body.find(Field::<i16>::new(1)), Some(-2));
        assert_eq!(message.body.find(Field::<String>::new(1)), None);
        assert_eq!(encode_call("f", message.sequence, &message.body), MESSAGE);
    }

    #[test]
    fn a_damaged_message_is_an_error() {
        for end in 0..MESSAGE.len() {
            assert!(decode_message(&mut &MESSAGE[..end]).is_err(), "cut at {end}");
        }
        let head = &MESSAGE[..13];
        let endless_list = [head, b"\x0f\0\x01\x0a\x7f\xff\xff\xff"].concat();
        let deep = [head, &b"\x0c\0\x01".repeat(100_000)].concat();
        for bad in [&endless_list[..], &deep, b"HTTP/1.1 400 Bad Request"] {
            assert!(decode_message(&mut &bad[..]).is_err());
        }
    }
}
