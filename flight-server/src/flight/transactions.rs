//! The actions for transactions and savepoints, and their ids.
//!
//! A transaction belongs to the session that began it. If its client sends back no session token, as the plain Flight
//! SQL libraries do not, it belongs to that user, and lasts by its id alone.

use std::sync::Arc;

use arrow_flight::sql::{
    ActionBeginSavepointRequest, ActionBeginSavepointResult, ActionBeginTransactionRequest,
    ActionBeginTransactionResult, ActionEndSavepointRequest, ActionEndTransactionRequest, EndTransaction,
    ProstMessageExt,
};
use bytes::Bytes;
use paimon_query::Transaction;
use prost::Message;

use super::Service;
use super::request::unpack;
use crate::error::{Error, Result};
use crate::registry::Id;
use crate::session::Caller;

const ID_BYTES: usize = size_of::<Id>();
/// The values of `EndSavepoint`, which arrow-flight does not export.
const RELEASE_SAVEPOINT: i32 = 1;
const ROLL_BACK_TO_SAVEPOINT: i32 = 2;

/// The id that a command gives, if any.
pub fn decode_id(bytes: Option<Bytes>) -> Result<Option<Id>> {
    bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| id_of(&bytes)).transpose()
}

fn id_of(bytes: &[u8]) -> Result<Id> {
    bytes.try_into().map(Id::from_le_bytes).map_err(|_| Error::invalid("Not the id of a transaction or savepoint"))
}

/// What the savepoint goes by among those that SQL names.
fn savepoint_name(id: Id) -> String {
    format!("{id:032x}")
}

impl Service {
    pub(super) fn begin_transaction(&self, caller: &Caller, body: Bytes) -> Result<Vec<u8>> {
        unpack::<ActionBeginTransactionRequest>(body)?;
        let transaction = caller.session_for_metadata().begin_transaction()?;
        let id = transaction.id();
        if caller.new_token().is_some() {
            self.sessionless_transactions.insert(caller.user(), id, transaction)?;
            self.offered_transactions.insert(caller.user(), caller.id(), Arc::new(id))?;
        }
        Ok(ActionBeginTransactionResult { transaction_id: id.to_le_bytes().to_vec().into() }.as_any().encode_to_vec())
    }

    pub(super) async fn end_transaction(&self, caller: &Caller, body: Bytes) -> Result<()> {
        let request: ActionEndTransactionRequest = unpack(body)?;
        let commits = match request.action() {
            EndTransaction::Commit => true,
            EndTransaction::Rollback => false,
            EndTransaction::Unspecified => return Err(Error::invalid("EndTransaction must commit or roll back")),
        };
        let transaction = self.transaction(caller, id_of(&request.transaction_id)?)?;
        caller.session_for_metadata().end_transaction(&transaction, commits).await?;
        self.sessionless_transactions.remove(transaction.id());
        Ok(())
    }

    pub(super) async fn begin_savepoint(&self, caller: &Caller, body: Bytes) -> Result<Vec<u8>> {
        let request: ActionBeginSavepointRequest = unpack(body)?;
        let (transaction, id) = (self.transaction(caller, id_of(&request.transaction_id)?)?, rand::random::<Id>());
        transaction.savepoint(&savepoint_name(id)).await?;
        let savepoint_id = [transaction.id().to_le_bytes(), id.to_le_bytes()].concat().into();
        Ok(ActionBeginSavepointResult { savepoint_id }.as_any().encode_to_vec())
    }

    pub(super) async fn end_savepoint(&self, caller: &Caller, body: Bytes) -> Result<()> {
        let request: ActionEndSavepointRequest = unpack(body)?;
        let (transaction, savepoint) = request.savepoint_id.split_at_checked(ID_BYTES).unwrap_or_default();
        let name = savepoint_name(id_of(savepoint)?);
        let transaction = self.transaction(caller, id_of(transaction)?)?;
        match request.action {
            RELEASE_SAVEPOINT => transaction.release(&name).await?,
            ROLL_BACK_TO_SAVEPOINT => transaction.roll_back_to(&name).await?,
            _ => return Err(Error::invalid("EndSavepoint must release or roll back")),
        }
        Ok(())
    }

    pub(super) fn transaction(&self, caller: &Caller, id: Id) -> Result<Arc<Transaction>> {
        self.find_transaction(caller, id)
            .ok_or_else(|| Error::not_found("The transaction has ended, or belongs to another session or server"))
    }

    /// The transaction of a prepared statement: the one that it was prepared in while that lasts, and then the
    /// session's, because drivers reuse a statement after a commit.
    pub(super) fn transaction_of_prepared(&self, caller: &Caller, id: Option<Id>) -> Result<Option<Arc<Transaction>>> {
        match id.and_then(|id| self.find_transaction(caller, id)) {
            Some(transaction) => Ok(Some(transaction)),
            None => self.implied_transaction(caller),
        }
    }

    pub(super) fn implied_transaction(&self, caller: &Caller) -> Result<Option<Arc<Transaction>>> {
        let first = || self.find_transaction(caller, *self.offered_transactions.get(caller.user(), caller.id())?);
        Ok(caller.session_for_metadata().implied_transaction()?.or_else(first))
    }

    fn find_transaction(&self, caller: &Caller, id: Id) -> Option<Arc<Transaction>> {
        caller.session_for_metadata().transaction(id).or_else(|| self.sessionless_transactions.get(caller.user(), id))
    }
}
