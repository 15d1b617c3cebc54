//! A disk that several processes share, and on which any call can go wrong.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use paimon_storage::io::{DirEntry, Disk, DiskDir, DiskFile, FileStatus};
use parking_lot::{Condvar, Mutex};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio_util::sync::CancellationToken;

use super::tree::{Inode, Node, Tree};

/// A delayed call goes on early if nobody else makes one for this long.
const IDLE: Duration = Duration::from_millis(8);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Fail,
    /// The call takes effect, and reports an error.
    Misreport,
    /// The call takes effect and is then repeated, as after a lost reply on a network.
    Repeat,
    /// Until others have made this many calls.
    Delay(usize),
    /// From now on, for this many calls, nothing can be added.
    Full(usize),
    /// The calling process dies.
    Kill,
    /// All processes die, and what was not synced is lost.
    PowerCut,
}

#[derive(Debug, Clone, Default)]
pub enum Faults {
    #[default]
    None,
    At(usize, Fault),
    /// One of these, with this chance at each read. Changes are likelier to be hit.
    Random(Vec<Fault>, f64),
}

/// A way to break the promises that a commit relies on, which the simulation must notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    LinkOverwrites,
    FilesAreNotSynced,
    /// Those whose names start with this.
    FoldersAreNotSynced(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Read,
    List,
    Status,
    Open,
    Create,
    Write,
    MakeDir,
    Link,
    Rename,
    Remove,
    Sync,
}

impl Call {
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::List | Self::Status | Self::Open)
    }

    pub fn needs_space(self) -> bool {
        matches!(self, Self::Create | Self::Write | Self::MakeDir | Self::Link)
    }
}

#[derive(Debug)]
pub struct Event {
    pub process: usize,
    pub call: Call,
    pub path: PathBuf,
    pub fault: Option<Fault>,
    pub error: Option<ErrorKind>,
}

#[derive(Debug)]
pub struct State {
    pub tree: Tree,
    pub faults: Faults,
    /// Whether it is reached across a network, and so does not lose power with its clients.
    pub is_remote: bool,
    pub events: Vec<Event>,
    random: StdRng,
    full_until: usize,
    /// Each is cancelled when its process dies.
    processes: Vec<CancellationToken>,
}

impl State {
    pub fn cut_power(&mut self) {
        self.processes.iter().for_each(CancellationToken::cancel);
        if !self.is_remote {
            self.tree.cut_power(&mut self.random);
        }
    }

    fn next_fault(&mut self, call: Call) -> Option<Fault> {
        match &self.faults {
            Faults::At(number, fault) if *number == self.events.len() => Some(*fault),
            Faults::Random(faults, chance) => {
                let weight = if call == Call::Link { 20 } else { 1 + 2 * u8::from(call.changes()) };
                let is_hit = self.random.random_bool((chance * f64::from(weight)).min(0.5));
                faults.choose(&mut self.random).copied().filter(|_| is_hit)
            }
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Device {
    pub state: Mutex<State>,
    called: Condvar,
    flaw: Option<Flaw>,
}

impl Device {
    pub fn new(tree: Tree, seed: u64, flaw: Option<Flaw>) -> Arc<Self> {
        let (random, faults) = (StdRng::seed_from_u64(seed), Faults::None);
        let state =
            State { tree, faults, is_remote: false, events: Vec::new(), random, full_until: 0, processes: Vec::new() };
        Arc::new(Self { state: Mutex::new(state), called: Condvar::new(), flaw })
    }

    /// The disk as a new process has it.
    pub fn mount(self: &Arc<Self>) -> Mount {
        let (mut state, death) = (self.state.lock(), CancellationToken::new());
        state.processes.push(death.clone());
        Mount { device: self.clone(), process: state.processes.len() - 1, death }
    }

    /// Counts calls from here on.
    pub fn inject(&self, faults: Faults) {
        let mut state = self.state.lock();
        (state.faults, state.full_until) = (faults, 0);
        state.events.clear();
    }

    pub fn calm_down(&self) {
        let mut state = self.state.lock();
        (state.faults, state.full_until) = (Faults::None, 0);
    }
}

#[derive(Debug, Clone)]
pub struct Mount {
    device: Arc<Device>,
    process: usize,
    pub death: CancellationToken,
}

impl Mount {
    pub fn is_remote(&self) -> bool {
        self.device.state.lock().is_remote
    }

    /// If the next request to publish is to time out, after how many milliseconds it arrives.
    pub fn lateness(&self) -> Option<u64> {
        let mut state = self.device.state.lock();
        let can_fail = matches!(&state.faults, Faults::Random(faults, _) if faults.contains(&Fault::Misreport));
        (can_fail && state.random.random_bool(0.2)).then(|| state.random.random_range(0..20))
    }

    fn call<T>(&self, call: Call, path: &Path, mut effect: impl FnMut(&mut Tree) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.device.state.lock();
        if self.death.is_cancelled() {
            return Err(io::Error::other("the process is dead"));
        }
        let (fault, mut number) = (state.next_fault(call), state.events.len());
        let event = || Event { process: self.process, call, path: path.to_owned(), fault, error: None };
        state.events.push(event());
        self.device.called.notify_all();
        match fault {
            Some(Fault::Delay(calls)) => {
                while state.events.len() <= number + calls && !self.device.called.wait_for(&mut state, IDLE).timed_out()
                {
                }
                number = state.events.len();
                state.events.push(Event { fault: None, ..event() });
            }
            Some(Fault::Full(calls)) => state.full_until = number.saturating_add(calls),
            Some(Fault::Kill) => self.death.cancel(),
            Some(Fault::PowerCut) => state.cut_power(),
            _ => {}
        }
        let injected = || io::Error::other("an injected fault");
        let outcome = match fault {
            _ if self.death.is_cancelled() => Err(io::Error::other("the process is dead")),
            _ if number < state.full_until && call.needs_space() => Err(ErrorKind::StorageFull.into()),
            Some(Fault::Fail) => Err(injected()),
            Some(Fault::Misreport) => effect(&mut state.tree).and_then(|_| Err(injected())),
            Some(Fault::Repeat) if matches!(call, Call::Link | Call::MakeDir | Call::Remove) => {
                effect(&mut state.tree).and_then(|_| effect(&mut state.tree))
            }
            _ => effect(&mut state.tree),
        };
        state.events[number].error = outcome.as_ref().err().map(io::Error::kind);
        outcome
    }

    fn opened(&self, path: &Path, inode: Inode) -> Box<Opened> {
        Box::new(Opened { mount: self.clone(), path: path.to_owned(), inode })
    }
}

impl Disk for Mount {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.call(Call::Read, path, |tree| tree.content(tree.find(path)?).cloned())
    }

    fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.call(Call::Read, path, |tree| {
            let mut rest = tree.content(tree.find(path)?)?.get(offset as usize..).unwrap_or_default();
            io::Read::read_exact(&mut rest, buffer)
        })
    }

    fn status(&self, path: &Path, _: bool) -> io::Result<FileStatus> {
        self.call(Call::Status, path, |tree| {
            // No file is ever old.
            let bytes = tree.content(tree.find(path)?).map(|content| content.len() as u64);
            Ok(FileStatus { is_file: bytes.is_ok(), bytes: bytes.unwrap_or(0), modified_millis: i64::MAX })
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        self.call(Call::List, dir, |tree| {
            let names = tree.names(tree.find(dir)?)?.iter();
            Ok(names.map(|(name, &inode)| DirEntry { name: name.clone(), is_dir: tree.names(inode).is_ok() }).collect())
        })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.opened(path, self.call(Call::Create, path, |tree| tree.create(path, Node::FILE))?))
    }

    fn make_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(Call::MakeDir, dir, |tree| tree.create(dir, Node::DIR).map(drop))
    }

    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>> {
        Ok(self.opened(dir, self.call(Call::Open, dir, |tree| tree.find(dir))?))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(Call::Link, to, |tree| match self.device.flaw {
            Some(Flaw::LinkOverwrites) => tree.set(&[(to, Some(tree.find(from)?))]),
            _ => tree.link(tree.find(from)?, to),
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(Call::Rename, to, |tree| {
            if tree.find(to).and_then(|replaced| tree.names(replaced)).is_ok_and(|names| !names.is_empty()) {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            tree.set(&[(from, None), (to, Some(tree.find(from)?))])
        })
    }

    fn exchange(&self, a: &Path, b: &Path) -> io::Result<bool> {
        self.call(Call::Rename, b, |tree| match (tree.find(a), tree.find(b)) {
            (Ok(at_a), Ok(at_b)) => tree.set(&[(a, Some(at_b)), (b, Some(at_a))]).map(|()| true),
            _ => Ok(false),
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(Call::Remove, path, |tree| tree.find(path).and_then(|_| tree.set(&[(path, None)])))
    }

    fn remove_tree(&self, dir: &Path) -> io::Result<()> {
        self.remove(dir)
    }
}

#[derive(Debug)]
struct Opened {
    mount: Mount,
    path: PathBuf,
    inode: Inode,
}

impl Opened {
    fn sync_unless(&self, is_skipped: bool) -> io::Result<()> {
        self.mount.call(Call::Sync, &self.path, |tree| {
            if !is_skipped {
                tree.sync(self.inode);
            }
            Ok(())
        })
    }
}

impl Write for Opened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.mount.call(Call::Write, &self.path, |tree| tree.content(self.inode)?.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for Opened {
    fn sync(&self) -> io::Result<()> {
        self.sync_unless(self.mount.device.flaw == Some(Flaw::FilesAreNotSynced))
    }
}

impl DiskDir for Opened {
    fn sync(&self) -> io::Result<()> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        self.sync_unless(
            matches!(self.mount.device.flaw, Some(Flaw::FoldersAreNotSynced(start)) if name.starts_with(start)),
        )
    }
}
