//! Protocol messages of paimon-flight, and the conventions that its server and clients share.

/// Arrow Flight's session actions.
pub mod flight {
    include!(concat!(env!("OUT_DIR"), "/arrow.flight.protocol.rs"));
}

/// Tickets and handles.
pub mod handles {
    include!(concat!(env!("OUT_DIR"), "/paimon.flight.rs"));

    impl From<u128> for Handle {
        fn from(id: u128) -> Self {
            Self { high: (id >> 64) as u64, low: id as u64 }
        }
    }

    impl From<Handle> for u128 {
        fn from(handle: Handle) -> Self {
            Self::from(handle.high) << 64 | Self::from(handle.low)
        }
    }
}

/// The Flight service as an encoded `FileDescriptorSet`, for gRPC reflection.
pub const FLIGHT_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/flight.descriptors"));

/// The `app_metadata` of a `FlightInfo` whose statement has taken effect and whose only row is a count.
pub const UPDATE_MARKER: &[u8] = b"update";

/// The `app_metadata` of a `FlightInfo` whose query follows a change feed, and so may never end.
pub const FOLLOW_MARKER: &[u8] = b"follow";

/// The request header that asks for compressed results: `lz4`, `zstd` or `none`.
pub const COMPRESSION_HEADER: &str = "paimon-flight-compression";
