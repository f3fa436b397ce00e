// Modbus TCP: the tag list, the read requests that cover it, and the decoding of their answers.
const { integer, oneOf, readTags } = require("./config");
const { Poller, shortestFloat32 } = require("./poller");

// Each table's read function code, and the most that one request may ask for.
const TABLES = {
  coil: { fc: 1, maxQuantity: 2000, bits: true },
  discrete: { fc: 2, maxQuantity: 2000, bits: true },
  holding: { fc: 3, maxQuantity: 125 },
  input: { fc: 4, maxQuantity: 125 },
};
const TYPES = {
  int16: { size: 1, read: (bytes) => bytes.readInt16BE() },
  uint16: { size: 1, read: (bytes) => bytes.readUInt16BE() },
  int32: { size: 2, read: (bytes) => bytes.readInt32BE() },
  uint32: { size: 2, read: (bytes) => bytes.readUInt32BE() },
  float32: { size: 2, read: (bytes) => shortestFloat32(bytes.readFloatBE()) },
};
// The order of a 32-bit value's bytes on the wire, where A is the most significant.
const ORDERS = ["ABCD", "CDAB", "BADC", "DCBA"];
// Enough for any 32-bit value, and few enough to hide the rounding error of scaling.
const SCALED_DIGITS = 14;

function parseOptions(words, allowed) {
  const options = { order: "ABCD", scale: 1, offset: 0 };
  for (const word of words) {
    const [, key, text] = word.match(/^([^=]*)=?(.*)$/);
    oneOf("an option", key, allowed);
    if (key === "order") options.order = oneOf(key, text, ORDERS);
    else if (key === "bit") options.bit = integer(key, text, 0, 15);
    else if (text && Number.isFinite(Number(text))) options[key] = Number(text);
    else throw new Error(`${key} is "${text}"; give a number, such as 0.01`);
  }
  return options;
}

/** Parses `TABLE ADDRESS [TYPE [OPTION=VALUE...]]`. The tag's `decode` takes its `size` registers or bits. */
function parseTag(fields) {
  const [tableName, addressText = "", typeName = "", ...words] = fields.split(/\s+/);
  const table = TABLES[oneOf("the table", tableName, Object.keys(TABLES))];
  if (table.bits) {
    if (typeName) throw new Error(`a ${tableName} has no type or options; remove "${typeName}"`);
    return { table, address: integer("the address", addressText, 0, 65535), size: 1, decode: ([on]) => Number(on) };
  }
  const { size, read } = TYPES[oneOf("the type", typeName, Object.keys(TYPES))];
  const address = integer("the address", addressText, 0, 65536 - size);
  const { order, scale, offset, bit } = parseOptions(words, ["scale", "offset", size === 2 ? "order" : "bit"]);
  const decode = (registers) => {
    const wire = registers.flatMap((register) => [register >> 8, register & 0xff]);
    const raw = read(Buffer.from(wire.map((_, index) => wire[order.indexOf("ABCD"[index])])));
    const value = bit === undefined ? raw : (raw >> bit) & 1;
    return Number((value * scale + offset).toPrecision(SCALED_DIGITS));
  };
  return { table, address, size, decode };
}

/** Joins neighbouring tags into one request. A gap is never read, since many PLCs refuse an unmapped address. */
function planBlocks(tags) {
  const blocks = [];
  for (const tag of tags.toSorted((a, b) => a.table.fc - b.table.fc || a.address - b.address)) {
    const last = blocks.at(-1);
    const end = tag.address + tag.size;
    if (last?.table === tag.table && tag.address <= last.end && end - last.address <= tag.table.maxQuantity) {
      last.end = Math.max(last.end, end);
      last.tags.push(tag);
    } else {
      blocks.push({ table: tag.table, address: tag.address, end, tags: [tag] });
    }
  }
  return blocks;
}

/** Reads the blocks one after another, since small PLCs take one request at a time. */
class ModbusPoller extends Poller {
  constructor(config) {
    super(config, readTags(config.tagFile, parseTag));
    this.blocks = planBlocks(this.tags);
  }

  #read(block) {
    const { table, address, end } = this.blocks[block];
    return { block, payload: { fc: table.fc, address, quantity: end - address } };
  }

  firstRequest() {
    return this.#read(0);
  }

  /** Returns `[sample, nextRequest]`, of which at most one is set. */
  answer(msg) {
    if (!this.awaits(msg)) return null;
    const { address, end, tags } = this.blocks[msg.block];
    for (const tag of tags) {
      if (msg.error) {
        this.fail(tag, /not ready/i.test(msg.error.message) ? "no connection to the PLC" : msg.error.message);
      } else if (msg.payload.length < end - address) {
        this.fail(tag, "the answer is too short");
      } else {
        const start = tag.address - address;
        const value = tag.decode(Array.from(msg.payload.slice(start, start + tag.size)));
        if (Number.isFinite(value)) this.poll.values.set(tag.name, value);
        else this.fail(tag, "not a finite number");
      }
    }
    const next = msg.block + 1;
    return next < this.blocks.length ? [null, this.request(this.#read(next))] : [this.finish(), null];
  }
}

module.exports = { ModbusPoller };
