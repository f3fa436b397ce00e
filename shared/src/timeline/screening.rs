//! Classifies each message as fitting the stream, a duplicate or a stray, and decides when strays confirm a jump.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::strays::{Side, StrayRun};
use super::tuning::{ASSUMED_LATENESS, MAX_WAITING_READINGS, Micros, SILENCE_MARGIN};
use super::{Stamped, Timeline, span_of};
use crate::{Emit, Time};

impl Timeline {
    /// Queues a message, or holds it as a stray. Returns whether it is a duplicate.
    pub(super) fn screen(&mut self, index: usize, message: &[Stamped], wall: Micros) -> bool {
        let (source, [first, last], digest) = (&self.sources[index], span_of(message), digest(message));
        let is_old = source.front.is_some_and(|front| last <= front);
        // A reading by exception has the stamp of its last change, so a repeat confirms that the value still holds.
        let is_restated = message[0].by_exception && message.iter().all(|reading| self.sources.is_latest(reading));
        let is_in_run =
            source.strays.as_ref().is_some_and(|run| run.is_continued_by(Side::Behind, first, self.timing.max_jump));
        if is_old && !is_restated && !is_in_run && source.has_sent(digest) {
            return true;
        }
        let time = last - source.offset.correction;
        let is_backlog = match source.front {
            // With a live peer, a source that lags is not a backlog: its clock offset will be measured.
            Some(_) if !is_old => time < self.horizon() && self.sources.live_peer(index, self.clock.uptime).is_none(),
            _ => is_in_run || (!is_restated && time + self.timing.max_jump < self.framer.closed_until().micros()),
        };
        if is_backlog {
            self.keep_strays(index, Side::Behind, message, wall);
            self.keep_changes(index, message);
            return false;
        }
        let (fitting, ahead) = message.split_at(self.count_fitting(index, message));
        if !fitting.is_empty() {
            self.interrupt_strays(index);
            self.sources[index].remember(digest);
            self.accept(index, fitting, self.clock.uptime, wall);
        }
        if !ahead.is_empty() {
            self.keep_strays(index, Side::Ahead, ahead, wall);
        }
        false
    }

    /// Queues a backlog's readings by exception that no later change has replaced, since their values still hold.
    fn keep_changes(&mut self, index: usize, message: &[Stamped]) {
        for reading in message {
            if reading.by_exception && self.sources.is_latest(reading) {
                self.enqueue(index, &[*reading]);
            }
        }
    }

    fn enqueue(&mut self, index: usize, readings: &[Stamped]) {
        self.sources.note_stamps(readings);
        self.sources[index].enqueue(readings);
        self.queued += readings.len();
        self.oldest = self.oldest.min(readings[0].time - self.sources[index].offset.correction);
    }

    /// How many of a message's readings come before the first that jumps far ahead.
    fn count_fitting(&self, index: usize, message: &[Stamped]) -> usize {
        let source = &self.sources[index];
        let is_starting = source.lead().is_none() && self.waiting_since.is_some();
        if self.last_heard.is_none() || is_starting {
            return message.len();
        }
        let stream = self.clock.max_lead + self.clock.uptime + source.offset.correction;
        let own = source.lead().map(|_| source.habit.lead + self.clock.uptime);
        let mut latest = stream.max(own.max(source.front).unwrap_or(stream));
        for (count, reading) in message.iter().enumerate() {
            if reading.time > latest + self.timing.max_jump {
                return count;
            }
            latest = latest.max(reading.time);
        }
        message.len()
    }

    /// Queues readings that fit the stream, and updates their source's clock. `arrival` is their uptime of arrival.
    fn accept(&mut self, index: usize, message: &[Stamped], arrival: Micros, wall: Micros) {
        let uptime = self.clock.uptime;
        let has_paused = self.last_heard.is_none_or(|last_heard| uptime - last_heard > SILENCE_MARGIN);
        if has_paused && self.sources.all.iter().all(|source| !source.habit.is_live(uptime)) {
            self.waiting_since = Some(arrival);
        }
        self.enqueue(index, message);
        let (source, was_heard) = (&mut self.sources.all[index], self.last_heard.is_some());
        let is_known = source.lead().is_some();
        if let Some(first) = source.observe(message, arrival, self.timing.period) {
            if is_known && first - source.offset.correction <= self.framer.last_incomplete().micros() {
                source.was_late = Some(uptime);
            }
            self.last_heard = Some(uptime);
            let has_started = was_heard && self.framer.closed_until() > Time::MIN;
            self.sources.choose_reference(index, wall - uptime, uptime, has_started);
            self.measure_clock(index, span_of(message)[1], arrival);
        }
    }

    fn measure_clock(&mut self, index: usize, stamp: Micros, arrival: Micros) {
        if let Some(stream_lead) = self.sources.stream_lead().filter(|_| self.sources.reference != Some(index)) {
            let is_on_tick = self.is_on_tick(stamp);
            let source = &mut self.sources[index];
            let correction = source.offset.correction;
            if let Some(offset) = source.offset.observe(&source.habit, stream_lead, stamp, arrival) {
                source.offset.adopt(offset, self.timing.period, is_on_tick);
            }
            if source.offset.correction != correction {
                self.count_queued();
            }
        }
        let source = &self.sources[index];
        if let Some(lead) = source.lead().filter(|_| !self.sources.is_unsynced(source)) {
            self.clock.max_lead = self.clock.max_lead.max(lead);
        }
    }

    /// Whether a stamp is a whole number of periods from the reference's latest.
    fn is_on_tick(&self, stamp: Micros) -> bool {
        let reference = self.sources.reference.map(|reference| &self.sources[reference]);
        let tick = reference.and_then(|reference| Some(reference.front? - reference.offset.correction));
        let phase = tick.map_or(0, |tick| (stamp - tick).rem_euclid(self.timing.period));
        phase.min(self.timing.period - phase) <= self.timing.jitter / 2
    }

    fn keep_strays(&mut self, index: usize, side: Side, readings: &[Stamped], wall: Micros) {
        let (first, uptime) = (readings[0].time, self.clock.uptime);
        let is_continued = |run: &StrayRun| run.is_continued_by(side, first, self.timing.max_jump);
        if !self.sources[index].strays.as_ref().is_some_and(is_continued) {
            self.drop_strays(index);
        }
        let run = self.sources[index].strays.get_or_insert_with(|| StrayRun::new(side, first, uptime));
        run.push(readings, wall, uptime);
        self.queued_strays += readings.len();
    }

    /// After a message that fits, earlier strays are dropped as a backlog. Strays ahead may still be the live data.
    fn interrupt_strays(&mut self, index: usize) {
        let uptime = self.clock.uptime;
        let Some(run) = &mut self.sources[index].strays else { return };
        run.is_interrupted = true;
        let is_stale = uptime - run.arrivals[1] > self.timing.max_jump.max(ASSUMED_LATENESS);
        if is_stale || (run.side == Side::Behind && !run.is_current) {
            self.drop_strays(index);
        }
    }

    pub(super) fn drop_strays(&mut self, index: usize) {
        let Some(run) = self.take_strays(index) else { return };
        match run.side {
            Side::Ahead => self.drops.far += run.len() as u64,
            Side::Behind => {
                self.drops.backlog += run.len() as u64;
                self.sources[index].sent_history = Some(self.clock.uptime);
            }
        }
    }

    fn take_strays(&mut self, index: usize) -> Option<StrayRun> {
        self.sources[index].strays.take().inspect(|run| self.queued_strays -= run.len())
    }

    /// Moves the stream to a source's strays, if they show that its clock has been set or that a replay has begun.
    pub(super) fn follow_strays(&mut self, index: usize, wall: Micros, emit: &mut impl Emit) {
        let (source, uptime) = (&self.sources[index], self.clock.uptime);
        let Some(run) = &source.strays else { return };
        let (peer, is_full) = (self.sources.live_peer(index, uptime), self.queued_strays > MAX_WAITING_READINGS);
        let is_confirmed = match run.side {
            Side::Ahead => run.is_sustained() || run.is_current,
            Side::Behind => {
                let is_front_wrong = run.is_current && Some(run.span[1] + ASSUMED_LATENESS) < source.front;
                let is_silent = !source.habit.is_live(uptime);
                let is_clock_set = run.is_real_time() && (is_silent || is_front_wrong);
                // Wait a moment first: a burst of old messages may yet catch up with the present.
                let is_over = is_full || uptime - run.arrivals[0] >= SILENCE_MARGIN;
                let is_replay = is_silent && is_over && peer.is_none() && self.may_rewind;
                run.is_sustained() && (is_clock_set || is_replay)
            }
        };
        if !is_confirmed {
            if is_full {
                self.drop_strays(index);
            }
            return;
        }
        self.drops.jumps += 1;
        let (first, is_current) = (run.span[0], run.is_current);
        self.flush(index, emit);
        if is_current && peer.is_none() {
            self.sources[index].offset = Default::default();
        }
        let first = first - self.sources[index].offset.correction;
        if peer.is_none() && first + self.timing.max_jump < self.framer.closed_until().micros() {
            self.rewind(wall, emit);
        } else {
            self.sources.reference = peer;
            self.adopt_strays(index, wall);
        }
        self.clock = self.sources.clock(uptime);
    }

    /// Starts the stream again, from the strays of every source.
    fn rewind(&mut self, wall: Micros, emit: &mut impl Emit) {
        self.feed_through(Micros::MAX, emit);
        self.framer.restart(emit);
        self.sources.reference = None;
        (0..self.sources.all.len()).for_each(|index| self.sources.start_over(index));
        (0..self.sources.all.len()).for_each(|index| self.adopt_strays(index, wall));
    }

    fn adopt_strays(&mut self, index: usize, wall: Micros) {
        let Some(run) = self.take_strays(index) else { return };
        self.sources.start_over(index);
        for (message, arrival) in run.messages() {
            self.sources[index].remember(digest(message));
            self.accept(index, message, arrival, wall);
        }
    }
}

fn digest(message: &[Stamped]) -> u32 {
    let mut hasher = FixedState::default().build_hasher();
    for reading in message {
        hasher.write_u64(reading.time.cast_unsigned().wrapping_add((reading.signal as u64).rotate_right(16)));
        hasher.write_u64(reading.value.to_bits());
    }
    hasher.finish() as u32
}
