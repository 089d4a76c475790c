//! Lets go of the definitions of types, collations and functions that a session no longer needs: the session's side of
//! epoch-based reclamation.
//!
//! Those are freed by epochs, as [`types::EpochGuard`] tells. Whatever a session holds may point at any definition that has
//! existed since it took its epoch guard, so it can take a newer one only by dropping all that is not pinned.

use types::EpochGuard;

use crate::Session;
use crate::context::Context;

impl Session {
    /// Call it whenever the session is about to rest.
    #[inline]
    pub fn release_definitions(&mut self) {
        if types::advance_epoch_if_full() {
            // An idle session would otherwise keep its epoch guard for as long as its client is silent.
            self.cx.slot.cluster.backends.wake_all();
        }
        if !self.cx.epoch_guard.is_current() {
            self.renew_epoch_guard();
        }
    }

    #[cold]
    fn renew_epoch_guard(&mut self) {
        self.cx.slot.cluster.plans.drop_outdated();
        if self.cx.transaction.is_open() || !self.portals.is_empty() || !self.cx.cursors.pin_definitions() {
            return;
        }
        // Every field is named, so that whoever adds one must decide here whether it can point at a definition. One that
        // holds a `Type`, a `Value`, a `Function`, a plan or an object of the catalog can, and must be emptied or pinned.
        let Session {
            cx,
            unnamed,
            portals,
            parsed,
            by_fingerprint,
            draft,
            fingerprint: _,
            key: _,
            is_unnamed_undescribed: _,
        } = self;
        let Context {
            epoch_guard,
            named,
            compiled,
            triggers,
            stack,
            // A catalog pins the types of its objects.
            catalog: _,
            // They have just been pinned.
            cursors: _,
            // These point at no definition.
            activity: _,
            backups: _,
            database: _,
            system_user: _,
            derived: _,
            identity: _,
            notices: _,
            notifier: _,
            output_needs_durability: _,
            pid: _,
            planning: _,
            random: _,
            sequences: _,
            settings: _,
            slot: _,
            transaction: _,
            txn: _,
            uses_temporary: _,
        } = cx;
        for statement in named.values().map(|named| &named.statement).chain(&*unnamed) {
            statement.forget_plan();
        }
        parsed.clear();
        by_fingerprint.clear();
        *draft = None;
        *portals = Default::default();
        *compiled = Default::default();
        triggers.clear();
        *stack = Default::default();
        *epoch_guard = EpochGuard::take();
    }
}
