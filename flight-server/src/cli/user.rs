//! `paimon-flight user`: edits the users file, keeping its comments and layout.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use paimon_query::Privilege;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use crate::Fatal;
use crate::auth::secret;
use crate::auth::users::{GROUPS, PASSWORD, TOKENS, USERS, Users};

const MIN_PASSWORD_CHARACTERS: usize = 8;

#[derive(Args)]
pub struct UserArgs {
    /// The file to edit, created if missing. A running server sees each change at once
    #[arg(long, value_name = "FILE", env = "PAIMON_FLIGHT_USERS_FILE", default_value = "users.toml", global = true)]
    users_file: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Add a user, with a password from the terminal or from standard input
    Add {
        name: String,
        #[command(flatten)]
        grants: Grants,
        /// For a user who logs in only with an API token or a JWT
        #[arg(long)]
        no_password: bool,
    },
    /// Change a user's password, which ends the sessions that used the old one
    Password { name: String },
    /// Print a new API token for a user
    Token {
        name: String,
        /// Withdraw the user's other tokens
        #[arg(long)]
        replace: bool,
    },
    /// Remove a user
    Remove { name: String },
}

#[derive(Args)]
struct Grants {
    /// Let the user query `*`, a CATALOG, a CATALOG.DATABASE or a CATALOG.DATABASE.TABLE
    #[arg(long, value_name = "SCOPE")]
    read: Vec<String>,
    /// Also change rows and create tables there
    #[arg(long, value_name = "SCOPE")]
    write: Vec<String>,
    /// Also alter, drop and call procedures there
    #[arg(long, value_name = "SCOPE")]
    admin: Vec<String>,
    /// Give the user the grants of a group in the file
    #[arg(long, value_name = "GROUP")]
    group: Vec<String>,
}

impl UserArgs {
    pub fn run(self) -> Result<(), Fatal> {
        let path = &self.users_file;
        match self.action {
            Action::Add { name, grants, no_password } => {
                if name.trim().is_empty() || name.contains(|c: char| c == ':' || c.is_control()) {
                    return Err("A user's name cannot be empty, or hold ':' or a control character".into());
                }
                let mut user = grants.into_table();
                if !no_password {
                    user.insert(PASSWORD, value(new_password_hash()?));
                }
                edit(path, |users| match users.insert(&name, Item::Table(user)) {
                    Some(_) => Err(format!("The user `{name}` already exists").into()),
                    None => Ok(()),
                })
            }
            Action::Password { name } => {
                let hash = new_password_hash()?;
                edit(path, |users| existing(users, &name).map(|user| drop(user.insert(PASSWORD, value(hash)))))
            }
            Action::Token { name, replace } => {
                let token = secret::new_api_token();
                edit(path, |users| {
                    let user = existing(users, &name)?;
                    let kept = user.get(TOKENS).and_then(Item::as_array).filter(|_| !replace);
                    let mut hashes = kept.cloned().unwrap_or_default();
                    hashes.push(secret::hash_api_token(&token));
                    user.insert(TOKENS, value(hashes));
                    Ok(())
                })?;
                Ok(writeln!(io::stdout(), "{token}")?)
            }
            Action::Remove { name } => edit(path, |users| users.remove(&name).map(drop).ok_or_else(|| no_user(&name))),
        }
    }
}

impl Grants {
    fn into_table(self) -> Table {
        let lists = [
            (Privilege::Read.name(), self.read),
            (Privilege::Write.name(), self.write),
            (Privilege::Admin.name(), self.admin),
            (GROUPS, self.group),
        ];
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(key, list)| (key, value(Array::from_iter(list))))
            .collect()
    }
}

fn existing<'a>(users: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, Fatal> {
    users.get_mut(name).and_then(Item::as_table_like_mut).ok_or_else(|| no_user(name))
}

fn no_user(name: &str) -> Fatal {
    format!("There is no user `{name}`").into()
}

fn new_password_hash() -> Result<String, Fatal> {
    let password = if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("Password: ")?;
        if rpassword::prompt_password("Again: ")? != password {
            return Err("The passwords differ".into());
        }
        password
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    if password.chars().count() < MIN_PASSWORD_CHARACTERS {
        return Err(format!("A password needs at least {MIN_PASSWORD_CHARACTERS} characters").into());
    }
    secret::hash_password(&password)
}

/// Replaces the file in one step, and only with one that a server would accept.
fn edit(path: &Path, change: impl FnOnce(&mut dyn TableLike) -> Result<(), Fatal>) -> Result<(), Fatal> {
    let in_file = |error: io::Error| format!("Cannot edit {}: {error}", path.display());
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(in_file)?;
    let folder = path.parent().ok_or("The users file cannot be the root folder")?;
    let turn = File::open(folder).map_err(in_file)?;
    turn.lock().map_err(in_file)?;

    let old = fs::metadata(&path).ok();
    let mut document = DocumentMut::new();
    if old.is_some() {
        Users::read(&path)?;
        document = fs::read_to_string(&path).map_err(in_file)?.parse()?;
    }
    let users = document.entry(USERS).or_insert_with(|| {
        let mut users = Table::new();
        users.set_implicit(true);
        Item::Table(users)
    });
    change(users.as_table_like_mut().ok_or("`users` must be a section")?)?;
    let text = document.to_string();
    Users::parse(&text)?;

    let replace = || {
        // A new file is readable by its owner alone. An old one stays readable by whoever runs the server.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        if let Some(old) = old {
            std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()))?;
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.persist(&path)?.sync_all()?;
        turn.sync_all()
    };
    Ok(replace().map_err(in_file)?)
}
