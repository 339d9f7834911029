//! Running slots: how many runs may be working at once.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use brood_protocol::api::{Node, SessionId};
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::base::os::{SharedSlot, SharedSlots};
use crate::base::places::Places;
use crate::base::service::{Describe, Service, describe};

/// The slots that a run competes for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Pool {
    Shared,
    /// A session whose `max_running` is not the supervisor's has slots of its own.
    Session(SessionId),
}

#[derive(Debug, Clone)]
pub struct SlotRequest {
    pub pool: Pool,
    pub max_running: u32,
    /// The limits that the user set, each with the name under which supervisors share it.
    pub across_supervisors: Vec<(String, u32)>,
    /// A run that has worked before goes ahead of new ones, so that begun work finishes first.
    pub returning: bool,
}

#[derive(Clone)]
pub struct Admission {
    pub service: Service<AdmissionMessage>,
    /// Slots outlive the actor that gave them out, so their count does too.
    taken: Arc<Mutex<HashMap<Pool, u32>>>,
    shared: Arc<Mutex<HashMap<String, SharedSlots>>>,
    places: Arc<Places>,
}

impl Admission {
    pub fn new(places: Places) -> Self {
        Self {
            service: Service::new("Admission"),
            taken: Arc::default(),
            shared: Arc::default(),
            places: Arc::new(places),
        }
    }

    /// Waits for a slot. Dropping the future leaves the queue.
    pub async fn admit(&self, request: SlotRequest) -> Slot {
        let queue = |reply| AdmissionMessage::Queue(request.clone(), reply);
        let mut slot = self.service.call_until_answered(queue).await;
        for (subject, most) in &request.across_supervisors {
            let new = || SharedSlots::new(&self.places, subject);
            let slots = self.shared.lock().entry(subject.clone()).or_insert_with(new).clone();
            slot.shared.push(slots.acquire(*most).await);
        }
        slot
    }

    fn take(&self, SlotRequest { pool, max_running, .. }: &SlotRequest) -> Option<Slot> {
        let mut taken = self.taken.lock();
        let count = taken.entry(pool.clone()).or_default();
        (*count < *max_running).then(|| {
            *count += 1;
            Slot { pool: pool.clone(), shared: Vec::new(), admission: self.clone() }
        })
    }
}

/// The right to work, given back on drop.
pub struct Slot {
    pool: Pool,
    shared: Vec<SharedSlot>,
    admission: Admission,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.admission.taken.lock().entry(self.pool.clone()) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.admission.service.cast(AdmissionMessage::Freed(self.pool.clone())).ok();
    }
}

pub struct AdmissionActor;

pub enum AdmissionMessage {
    Queue(SlotRequest, RpcReplyPort<Slot>),
    Freed(Pool),
    Describe(RpcReplyPort<Node>),
}

impl Describe for AdmissionMessage {
    fn describe(reply: RpcReplyPort<Node>) -> Self {
        Self::Describe(reply)
    }
}

pub struct Queues {
    admission: Admission,
    waiting: HashMap<Pool, VecDeque<(SlotRequest, RpcReplyPort<Slot>)>>,
}

impl Queues {
    fn serve(&mut self, pool: &Pool) {
        let Some(queue) = self.waiting.get_mut(pool) else { return };
        while let Some(slot) = queue.front().and_then(|(request, _)| self.admission.take(request)) {
            // If that run has left the queue, the slot is dropped here and comes straight back.
            queue.pop_front().map(|(_, reply)| reply.send(slot));
        }
        if queue.is_empty() {
            self.waiting.remove(pool);
        }
    }
}

impl Actor for AdmissionActor {
    type Msg = AdmissionMessage;
    type State = Queues;
    type Arguments = Admission;

    async fn pre_start(
        &self,
        _: ActorRef<AdmissionMessage>,
        admission: Admission,
    ) -> Result<Queues, ActorProcessingErr> {
        Ok(Queues { admission, waiting: HashMap::new() })
    }

    async fn handle(
        &self,
        _: ActorRef<AdmissionMessage>,
        message: AdmissionMessage,
        queues: &mut Queues,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            AdmissionMessage::Queue(request, reply) => {
                let pool = request.pool.clone();
                let queue = queues.waiting.entry(pool.clone()).or_default();
                let place =
                    queue.partition_point(|(ahead, _)| ahead.returning || !request.returning);
                queue.insert(place, (request, reply));
                queues.serve(&pool);
            }
            AdmissionMessage::Freed(pool) => queues.serve(&pool),
            AdmissionMessage::Describe(reply) => {
                let working: u32 = queues.admission.taken.lock().values().sum();
                let waiting = queues.waiting.values().flatten();
                let queued = waiting.filter(|(_, reply)| !reply.is_closed()).count();
                let detail = format!("{working} working, {queued} queued");
                describe(Node::service("Admission", detail), reply);
            }
        }
        Ok(())
    }
}
