//! How many threads can run at once. Asking reads the files of the control group, so the answer is kept.

use std::sync::LazyLock;

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
