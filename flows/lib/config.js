// Reads and checks the environment variables and the tag list.
const fs = require("node:fs");
const net = require("node:net");

const DEFAULT_PORTS = { modbus: 502, opcua: 4840 };
const MIN_PERIOD_MS = 20;
const MAX_PERIOD_MS = 3_600_000;
// The agent reads these keys as a message's time.
const TIME_KEYS = ["time", "timestamp", "ts", "datetime"];

function integer(name, text, min, max) {
  if (!/^\d+$/.test(text) || Number(text) < min || Number(text) > max) {
    throw new Error(`${name} is "${text}"; give a whole number from ${min} to ${max}`);
  }
  return Number(text);
}

function oneOf(name, text, choices) {
  if (!choices.includes(text)) throw new Error(`${name} is "${text}"; give one of ${choices.join(", ")}`);
  return text;
}

function readConfig(env) {
  const required = (name) => {
    if (!env[name]) throw new Error(`${name} is not set; see docs/plc.md`);
    return env[name];
  };
  const number = (name, fallback, min, max) => integer(name, env[name] || String(fallback), min, max);

  const protocol = oneOf("PLC_PROTOCOL", required("PLC_PROTOCOL"), Object.keys(DEFAULT_PORTS));
  const host = required("PLC_HOST");
  const port = number("PLC_PORT", DEFAULT_PORTS[protocol], 1, 65535);
  const timeout = number("PLC_TIMEOUT_MS", 3000, 100, 60_000);
  const topic = env.MQTT_TOPIC || "plant/plc";
  if (/[#+]/.test(topic)) throw new Error(`MQTT_TOPIC is "${topic}"; give a topic without # or +`);
  const mode = oneOf("PLC_SECURITY", env.PLC_SECURITY || "SignAndEncrypt", ["SignAndEncrypt", "Sign", "None"]);
  const policies = ["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"];
  const policy = oneOf("PLC_POLICY", env.PLC_POLICY || policies[0], policies);
  const password = env.PLC_USER ? required("PLC_PASSWORD") : "";
  const endpointPath = (env.PLC_PATH ?? "").replace(/^(?=[^/])/, "/");

  return {
    protocol,
    timeout,
    password,
    tagFile: required("PLC_TAGS"),
    period: number("PLC_PERIOD_MS", 1000, MIN_PERIOD_MS, MAX_PERIOD_MS),
    // What the flows' ${NAME} properties are replaced with.
    flowVariables: {
      PLC_PORT: port,
      PLC_UNIT: number("PLC_UNIT", 1, 0, 255),
      PLC_TIMEOUT_MS: timeout,
      PLC_ENDPOINT: `opc.tcp://${net.isIPv6(host) ? `[${host}]` : host}:${port}${endpointPath}`,
      PLC_SECURITY: mode,
      PLC_POLICY: mode === "None" ? "None" : policy,
      PLC_LOGIN: Boolean(env.PLC_USER),
      MQTT_PORT: number("MQTT_PORT", 1883, 1, 65535),
      MQTT_TOPIC: topic,
    },
  };
}

/** Returns `parse(fields)` and the name for each line of a tag list, where `fields` is the text after the name. */
function readTags(file, parse) {
  const tags = new Map();
  for (const [index, text] of fs.readFileSync(file, "utf8").split("\n").entries()) {
    const line = text.trim();
    if (!line || line.startsWith("#")) continue;
    const [, name, fields] = line.match(/^(\S+)\s*(.*)$/s);
    try {
      if (tags.has(name)) throw new Error(`${name} is listed twice`);
      if (TIME_KEYS.includes(name.toLowerCase())) throw new Error(`"${name}" names the time; choose another name`);
      tags.set(name, { name, ...parse(fields) });
    } catch (error) {
      throw new Error(`${file}:${index + 1}: ${error.message}`, { cause: error });
    }
  }
  if (tags.size === 0) throw new Error(`${file}: there are no tags; list one on each line`);
  return [...tags.values()];
}

module.exports = { integer, oneOf, readConfig, readTags };
