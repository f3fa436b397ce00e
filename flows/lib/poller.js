// The poll cycle that both protocols share.

/**
 * Starts a poll at each multiple of the period on the gateway's clock, one at a time.
 *
 * A sample holds only what the PLC answered within the period that it is stamped with. Nothing is kept from one poll
 * to the next, so an old value cannot be published as a new one.
 *
 * A subclass gives `firstRequest()` and `answer(msg)`. Both return messages for Node-RED.
 */
class Poller {
  #timer;
  #lastTime;
  #lastProblem;
  #count = 0;
  /** The poll that awaits an answer, if any. */
  poll = null;

  constructor({ period, timeout }, tags) {
    this.period = period;
    this.timeout = timeout;
    this.tags = tags;
  }

  /** Sends requests and log lines through the function node `node`. */
  start(node) {
    this.node = node;
    this.#schedule();
  }

  stop() {
    clearTimeout(this.#timer);
    this.poll = null;
  }

  // Not setInterval, which drifts against the clock.
  #schedule() {
    const wait = this.period - (Date.now() % this.period);
    this.#timer = setTimeout(() => {
      this.#schedule();
      this.#tick();
    }, wait);
  }

  #tick() {
    const now = Date.now();
    const time = now - (now % this.period);
    // A timer may fire a millisecond early.
    if (time === this.#lastTime) return;
    this.#lastTime = time;
    if (this.poll) {
      if (performance.now() - this.poll.asked < this.timeout) return;
      this.#report("The PLC does not answer");
      this.timedOut();
    }
    this.poll = { id: ++this.#count, time, values: new Map(), problems: new Map() };
    this.node.send(this.request(this.firstRequest()));
  }

  /** Called when a poll is given up. */
  timedOut() {}

  /** Marks `msg` as a request of the present poll. */
  request(msg) {
    this.poll.asked = performance.now();
    return { ...msg, poll: this.poll.id };
  }

  /** Whether `msg` answers the present poll, and not one that was given up. */
  awaits(msg) {
    return this.poll !== null && msg.poll === this.poll.id;
  }

  /** Notes why `tag` has no value in this poll. */
  fail(tag, reason) {
    this.poll.problems.getOrInsert(reason, []).push(tag.name);
  }

  /** Ends the poll. Returns the sample to publish, or null if it is late or has no value at all. */
  finish() {
    const { time, values, problems } = this.poll;
    this.poll = null;
    if (Date.now() >= time + this.period) {
      this.node.warn("A poll took longer than its period and was dropped; if this goes on, raise PLC_PERIOD_MS");
      return null;
    }
    const list = (names) => (names.length === this.tags.length ? "any tag" : names.join(", "));
    this.#report([...problems].map(([reason, names]) => `Cannot read ${list(names)}: ${reason}`).join(". "));
    if (values.size === 0) return null;
    const readings = this.tags.map(({ name }) => [name, values.get(name) ?? null]);
    return { payload: JSON.stringify({ time: new Date(time).toISOString(), ...Object.fromEntries(readings) }) };
  }

  #report(problem) {
    if (problem === this.#lastProblem) return;
    this.#lastProblem = problem;
    if (problem) this.node.warn(problem);
    else this.node.log(`Reading all ${this.tags.length} tags, as of ${new Date().toISOString()}`);
  }
}

/** The shortest decimal that is the same 32-bit float: 4.21 for 4.210000038146973. */
function shortestFloat32(value) {
  for (let digits = 6; digits < 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return rounded;
  }
  return Number(value.toPrecision(9));
}

module.exports = { Poller, shortestFloat32 };
