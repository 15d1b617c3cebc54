//! Limits how fast logins can fail.
//!
//! Failures count against the address that they come from, so a stranger cannot lock a user out from elsewhere.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Result};

const WINDOW: Duration = Duration::from_secs(60);
const FAILURES_PER_USER: u32 = 10;
const FAILURES_PER_ADDRESS: u32 = 100;
const MAX_COUNTS: usize = 100_000;

/// An address, and the hash of a user's name or `None` for all of them.
type Key = (Option<IpAddr>, Option<blake3::Hash>);

#[derive(Clone, Default)]
pub struct Throttle(Arc<Mutex<Failures>>);

/// The failures since the first of this window.
#[derive(Default)]
struct Failures {
    since: Option<Instant>,
    counts: HashMap<Key, u32>,
}

impl Failures {
    fn current(&mut self) -> &mut Self {
        if self.since.is_some_and(|since| since.elapsed() >= WINDOW) {
            *self = Self::default();
        }
        self
    }
}

impl Throttle {
    pub fn check(&self, client: Option<IpAddr>, user: &str) -> Result<()> {
        let mut failures = self.0.lock();
        let Failures { since, counts } = failures.current();
        let is_spent = |(key, limit): &(Key, u32)| counts.get(key).is_some_and(|count| count >= limit);
        if counts.len() < MAX_COUNTS && !allowances(client, user).iter().any(is_spent) {
            return Ok(());
        }
        let wait = since.map_or(WINDOW, |since| WINDOW.saturating_sub(since.elapsed())).as_secs() + 1;
        Err(Error::exhausted(format!("Too many failed logins. Try again in {wait} seconds")))
    }

    pub fn record_failure(&self, client: Option<IpAddr>, user: &str) {
        let mut failures = self.0.lock();
        let Failures { since, counts } = failures.current();
        since.get_or_insert_with(Instant::now);
        for (key, _) in allowances(client, user) {
            *counts.entry(key).or_default() += 1;
        }
    }
}

fn allowances(client: Option<IpAddr>, user: &str) -> [(Key, u32); 2] {
    let network = client.map(|address| match address.to_canonical() {
        // One host commonly has a whole /64.
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    });
    [((network, Some(blake3::hash(user.as_bytes()))), FAILURES_PER_USER), ((network, None), FAILURES_PER_ADDRESS)]
}
