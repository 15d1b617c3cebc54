//! A session's temporary views.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Session;
use crate::engine::source::View;
use crate::{Error, Result};

const MAX_VIEWS: usize = 1_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Each view with the length of its text, by its name in lower case. A session's forks share them.
pub(super) type TemporaryViews = Arc<Mutex<BTreeMap<String, (Arc<View>, usize)>>>;

impl Session {
    pub(crate) fn temporary_view(&self, name: &str) -> Option<Arc<View>> {
        self.views.lock().get(&name.to_lowercase()).map(|(view, _)| view.clone())
    }

    pub(crate) fn temporary_view_names(&self) -> Vec<String> {
        self.views.lock().values().map(|(view, _)| view.name.concat()).collect()
    }

    pub(crate) fn put_temporary_view(&self, view: View, text_bytes: usize) -> Result<()> {
        let (key, mut views) = (view.name.concat().to_lowercase(), self.views.lock());
        let others = views.iter().filter(|(name, _)| **name != key).map(|(_, (_, bytes))| bytes);
        if others.clone().count() >= MAX_VIEWS || others.sum::<usize>() + text_bytes > MAX_TEXT_BYTES {
            return Err(Error::invalid(format!(
                "A session holds at most {MAX_VIEWS} temporary views, with {} MiB of text in all",
                MAX_TEXT_BYTES >> 20
            )));
        }
        views.insert(key, (Arc::new(view), text_bytes));
        Ok(())
    }

    /// Whether there was one of this name.
    pub(crate) fn drop_temporary_view(&self, name: &[String]) -> bool {
        matches!(name, [name] if self.views.lock().remove(&name.to_lowercase()).is_some())
    }
}
