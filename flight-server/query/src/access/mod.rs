//! What a user may do. Statements reach tables only through [`guard::Guarded`], which enforces it.

pub(crate) mod guard;

use std::sync::Arc;

use paimon_storage::names::same_name;

use crate::sql::parse_name;
use crate::{Error, Result};

/// The user of a server that has no logins.
const ANONYMOUS: &str = "anonymous";

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Read,
    Write,
    Admin,
}

impl Privilege {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Grant {
    privilege: Privilege,
    /// The leading parts of the names that it covers: none, a catalog, its database, and that one's table.
    scope: Arc<[String]>,
}

impl Grant {
    /// `scope` is `*`, or a name as SQL spells it, which may end in `.*`.
    pub fn new(privilege: Privilege, scope: &str) -> Result<Self> {
        let name = scope.trim().trim_end_matches(".*");
        let parts = if name == "*" { Some(Vec::new()) } else { parse_name(name).ok() };
        let parts = parts.filter(|parts| parts.len() <= 3 && !parts.iter().any(|part| part.contains('$')));
        let parts = parts.ok_or_else(|| {
            Error::invalid(format!(
                "'{scope}' is not a scope: write *, CATALOG, CATALOG.DATABASE or CATALOG.DATABASE.TABLE, \
                 with backticks around a part that is not a plain word"
            ))
        })?;
        Ok(Self { privilege, scope: parts.into() })
    }

    /// Whether one of the scope and `name` lies within the other.
    fn overlaps(&self, name: &[&str]) -> bool {
        self.scope.iter().zip(name).all(|(granted, part)| same_name(granted, part))
    }
}

#[derive(Debug)]
pub struct Access {
    user: Arc<str>,
    grants: Vec<Grant>,
}

impl Access {
    pub fn new(user: &str, grants: Vec<Grant>) -> Self {
        Self { user: user.into(), grants }
    }

    pub fn unrestricted() -> Self {
        Self::new(ANONYMOUS, vec![Grant { privilege: Privilege::Admin, scope: Arc::default() }])
    }

    pub fn user(&self) -> &Arc<str> {
        &self.user
    }

    /// Whether the user holds `privilege` on all of `name`. The empty name is the whole server.
    pub(crate) fn allows(&self, privilege: Privilege, name: &[&str]) -> bool {
        self.grants
            .iter()
            .any(|grant| grant.privilege >= privilege && grant.scope.len() <= name.len() && grant.overlaps(name))
    }

    pub(crate) fn refusal(&self, privilege: Privilege, name: &[&str]) -> String {
        format!("The user `{}` has no {} grant on `{}`", self.user, privilege.name(), name.join("."))
    }

    /// Whether the user may read any part of `name`, and so may know of it.
    pub(crate) fn sees(&self, name: &[&str]) -> bool {
        self.grants.iter().any(|grant| grant.overlaps(name))
    }

    /// Whether the user may see and stop what `owner` runs.
    pub(crate) fn oversees(&self, owner: &str) -> bool {
        *self.user == *owner || self.allows(Privilege::Admin, &[])
    }
}
