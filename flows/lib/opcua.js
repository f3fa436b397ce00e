// OPC UA: the tag list, one Read request for all of it, and the decoding of its answer.
const { readTags } = require("./config");
const { Poller, shortestFloat32 } = require("./poller");

const NODE_ID = /^(ns=\d+;)?(i=\d+|s=.+|g=[\dA-Fa-f-]{36}|b=\S+)$/;
// The numbers of OPC UA's built-in types.
const INT64 = 8;
const UINT64 = 9;
const FLOAT = 10;

function parseTag(nodeId) {
  if (!NODE_ID.test(nodeId)) throw new Error(`"${nodeId}" is not a node id, such as ns=2;s=Tank1.Level or ns=4;i=17`);
  return { nodeId };
}

/** The reading in a Variant, or undefined if it is not a finite number, a boolean or a string. */
function decode({ dataType, arrayType, value }) {
  if (arrayType) return undefined;
  if (dataType === INT64 || dataType === UINT64) {
    const [high, low] = value;
    return (dataType === INT64 ? high | 0 : high) * 2 ** 32 + low;
  }
  if (typeof value === "boolean") return Number(value);
  if (typeof value === "string") return value;
  if (!Number.isFinite(value)) return undefined;
  return dataType === FLOAT ? shortestFloat32(value) : value;
}

class OpcUaPoller extends Poller {
  #connected = false;

  constructor(config) {
    super(config, readTags(config.tagFile, parseTag));
  }

  firstRequest() {
    return { topic: "readmultiple", payload: this.tags.map((tag) => tag.nodeId) };
  }

  // The client node takes 30 s to notice a lost session. Ask only once, so as not to cut a slow connection short.
  timedOut() {
    if (this.#connected) this.node.send({ action: "reconnect" });
    this.#connected = false;
  }

  /** Returns the sample, given the DataValues in the order of the tags. */
  answer(msg) {
    this.#connected = true;
    if (!this.awaits(msg)) return null;
    for (const [index, tag] of this.tags.entries()) {
      const { statusCode, value: variant } = msg.payload[index] ?? {};
      // The top two bits of a status mean Bad and Uncertain.
      if (!statusCode || statusCode.value >>> 30 !== 0) {
        this.fail(tag, statusCode?.name ?? "the answer is too short");
        continue;
      }
      const value = decode(variant);
      if (value === undefined) this.fail(tag, "not a finite number, a boolean or a string");
      else this.poll.values.set(tag.name, value);
    }
    return this.finish();
  }
}

module.exports = { OpcUaPoller };
