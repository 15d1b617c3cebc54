//! The users file: each user's hashed secrets, and the grants of users and groups.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use paimon_query::{Grant, Privilege};
use paimon_storage::names::did_you_mean;
use toml::{Table, Value};

use super::secret;
use crate::Fatal;
use crate::toml_text::parse_toml;

pub const USERS: &str = "users";
pub const GROUPS: &str = "groups";
pub const PASSWORD: &str = "password";
pub const TOKENS: &str = "tokens";

#[derive(Default)]
struct Principal {
    password: Option<String>,
    tokens: Vec<String>,
    groups: Vec<String>,
    grants: Vec<Grant>,
}

#[derive(Default)]
pub struct Users {
    users: HashMap<String, Principal>,
    groups: HashMap<String, Principal>,
    token_owners: HashMap<String, String>,
}

impl Users {
    pub fn read(path: &Path) -> Result<Self, Fatal> {
        let users = fs::read_to_string(path).map_err(Fatal::from).and_then(|text| Self::parse(&text));
        users.map_err(|error| format!("Cannot read the users file {}: {error}", path.display()).into())
    }

    pub fn parse(text: &str) -> Result<Self, Fatal> {
        let mut users = Self::default();
        for (section, entries) in parse_toml(text)? {
            let (principals, own_keys) = match section.as_str() {
                USERS => (&mut users.users, &[PASSWORD, TOKENS, GROUPS][..]),
                GROUPS => (&mut users.groups, &[][..]),
                _ => {
                    return Err(
                        format!("there is no section `{section}`.{}", did_you_mean(&section, [USERS, GROUPS])).into()
                    );
                }
            };
            for (name, entry) in table(&entries)? {
                let principal =
                    Principal::parse(entry, own_keys).map_err(|error| format!("[{section}.{name}]: {error}"))?;
                principals.insert(name.clone(), principal);
            }
        }
        for (name, user) in &users.users {
            if let Some(group) = user.groups.iter().find(|group| !users.groups.contains_key(*group)) {
                let hint = did_you_mean(group, users.groups.keys().map(String::as_str));
                return Err(format!("[{USERS}.{name}]: there is no group `{group}`.{hint}").into());
            }
            users.token_owners.extend(user.tokens.iter().map(|hash| (hash.clone(), name.clone())));
        }
        Ok(users)
    }

    pub fn password_of(&self, user: &str) -> Option<String> {
        self.users.get(user)?.password.clone()
    }

    pub fn owner_of_token(&self, hash: &str) -> Option<String> {
        self.token_owners.get(hash).cloned()
    }

    pub fn has_secret(&self, user: &str, fingerprint: u64) -> bool {
        let mut hashes = self.users.get(user).into_iter().flat_map(|user| user.password.iter().chain(&user.tokens));
        hashes.any(|hash| secret::fingerprint(hash) == fingerprint)
    }

    /// The user's own, and those of the groups that this file or a JWT puts the user in.
    pub fn grants(&self, user: &str, claimed_groups: &[String]) -> Vec<Grant> {
        let user = self.users.get(user);
        let groups = user.into_iter().flat_map(|user| &user.groups).chain(claimed_groups);
        let principals = groups.filter_map(|group| self.groups.get(group)).chain(user);
        principals.flat_map(|principal| principal.grants.iter().cloned()).collect()
    }
}

impl Principal {
    fn parse(entry: &Value, own_keys: &[&str]) -> Result<Self, Fatal> {
        let mut principal = Self::default();
        for (key, value) in table(entry)? {
            if let Some(privilege) = Privilege::ALL.into_iter().find(|privilege| privilege.name() == key) {
                for scope in texts(key, value)? {
                    principal.grants.push(Grant::new(privilege, &scope)?);
                }
            } else if !own_keys.contains(&key.as_str()) {
                let known = own_keys.iter().copied().chain(Privilege::ALL.map(Privilege::name));
                return Err(format!("there is no key `{key}`.{}", did_you_mean(key, known)).into());
            } else if key == PASSWORD {
                let hash = value.as_str().filter(|hash| secret::is_password_hash(hash));
                let hash =
                    hash.ok_or("the password is not an argon2 hash. Set it with `paimon-flight user password`")?;
                principal.password = Some(hash.to_owned());
            } else if key == TOKENS {
                principal.tokens = texts(key, value)?;
                if !principal.tokens.iter().all(|hash| secret::is_api_token_hash(hash)) {
                    return Err("a token is not a hash. Make one with `paimon-flight user token`".into());
                }
            } else {
                principal.groups = texts(key, value)?;
            }
        }
        Ok(principal)
    }
}

fn table(value: &Value) -> Result<&Table, Fatal> {
    Ok(value.as_table().ok_or("expected a section such as [users.NAME] or [groups.NAME]")?)
}

/// A list of strings, or a single one.
fn texts(key: &str, value: &Value) -> Result<Vec<String>, Fatal> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts: Option<_> = items.iter().map(|item| item.as_str().map(str::to_owned)).collect();
    Ok(texts.ok_or_else(|| format!("`{key}` must be a list of strings"))?)
}
