//! Files and folders in memory, which remember what has been synced.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use rand::RngExt;
use rand::rngs::StdRng;

pub type Inode = usize;
type Names = BTreeMap<String, Inode>;
/// Names that are set or removed in one step.
type Edit = Vec<(String, Option<Inode>)>;

#[derive(Debug, Clone)]
pub enum Node {
    File { content: Vec<u8>, synced_bytes: usize },
    Dir { names: Names, synced: Names, unsynced: Vec<Edit> },
}

impl Node {
    pub const FILE: Self = Self::File { content: Vec::new(), synced_bytes: 0 };
    pub const DIR: Self = Self::Dir { names: Names::new(), synced: Names::new(), unsynced: Vec::new() };
}

#[derive(Debug, Clone)]
pub struct Tree(Vec<Node>);

impl Default for Tree {
    fn default() -> Self {
        Self(vec![Node::DIR])
    }
}

impl Tree {
    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        let mut parts = path.to_str().unwrap().split('/').filter(|part| !part.is_empty());
        parts.try_fold(0, |dir, name| self.names(dir)?.get(name).copied().ok_or_else(|| ErrorKind::NotFound.into()))
    }

    pub fn names(&self, dir: Inode) -> io::Result<&Names> {
        match &self.0[dir] {
            Node::Dir { names, .. } => Ok(names),
            Node::File { .. } => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn content(&mut self, file: Inode) -> io::Result<&mut Vec<u8>> {
        match &mut self.0[file] {
            Node::File { content, .. } => Ok(content),
            Node::Dir { .. } => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn create(&mut self, path: &Path, node: Node) -> io::Result<Inode> {
        self.link(self.0.len(), path)?;
        self.0.push(node);
        Ok(self.0.len() - 1)
    }

    pub fn link(&mut self, inode: Inode, path: &Path) -> io::Result<()> {
        if self.find(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.set(&[(path, Some(inode))])
    }

    /// The changes to one folder are one step, and those to two are two.
    pub fn set(&mut self, changes: &[(&Path, Option<Inode>)]) -> io::Result<()> {
        let mut edits: BTreeMap<Inode, Edit> = BTreeMap::new();
        for &(path, inode) in changes {
            let dir = self.find(path.parent().unwrap())?;
            self.names(dir)?;
            edits.entry(dir).or_default().push((path.file_name().unwrap().to_str().unwrap().to_owned(), inode));
        }
        for (dir, edit) in edits {
            if let Node::Dir { names, unsynced, .. } = &mut self.0[dir] {
                apply(names, &edit);
                unsynced.push(edit);
            }
        }
        Ok(())
    }

    pub fn sync(&mut self, inode: Inode) {
        match &mut self.0[inode] {
            Node::File { content, synced_bytes } => *synced_bytes = content.len(),
            Node::Dir { synced, unsynced, .. } => unsynced.drain(..).for_each(|edit| apply(synced, &edit)),
        }
    }

    /// Each file and folder keeps what was synced, and mostly none but sometimes a beginning of the rest.
    pub fn cut_power(&mut self, random: &mut StdRng) {
        let mut kept = |unsynced: usize| if random.random_bool(0.6) { 0 } else { random.random_range(0..=unsynced) };
        for node in &mut self.0 {
            match node {
                Node::File { content, synced_bytes } => {
                    *synced_bytes += kept(content.len() - *synced_bytes);
                    content.truncate(*synced_bytes);
                }
                Node::Dir { names, synced, unsynced } => {
                    let count = kept(unsynced.len());
                    unsynced.drain(..).take(count).for_each(|edit| apply(synced, &edit));
                    names.clone_from(synced);
                }
            }
        }
    }

    /// The paths of all files under a folder.
    pub fn files(&self, dir: &str) -> Vec<String> {
        match self.names(self.find(dir.as_ref()).unwrap()) {
            Ok(names) => names.keys().flat_map(|name| self.files(&format!("{dir}/{name}"))).collect(),
            Err(_) => vec![dir.to_owned()],
        }
    }
}

fn apply(names: &mut Names, edit: &Edit) {
    for (name, inode) in edit {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}
