// Node-RED's log handler: one line for each message, without repeats or the password.
const { stripVTControlCharacters } = require("node:util");

const REPEAT_AFTER_MS = 60_000;
// After a failed connection the OPC UA node prints a checklist that holds the password, and an unrelated error.
const OPCUA_NOISE = /^(Case [A-D]:| {8}|Browse node error!)/;

function logHandler(password) {
  const recent = new Set();
  return ({ msg }) => {
    let text = stripVTControlCharacters(String(msg?.message ?? msg)).trimEnd();
    if (!text || OPCUA_NOISE.test(text)) return;
    if (password) text = text.replaceAll(password, "***");
    if (recent.has(text)) return;
    recent.add(text);
    setTimeout(() => recent.delete(text), REPEAT_AFTER_MS).unref();
    console.log(text);
  };
}

module.exports = { logHandler };
