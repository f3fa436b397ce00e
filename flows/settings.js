// Node-RED settings for one PLC. The environment chooses the flow and the PLC; docs/plc.md lists the variables.
const path = require("node:path");
const { readConfig } = require("./lib/config");
const { logHandler } = require("./lib/log");
const { ModbusPoller } = require("./lib/modbus");
const { OpcUaPoller } = require("./lib/opcua");

// Only these node files are loaded. The Modbus write and server nodes, `exec` and the rest do not exist at run time.
const PROTOCOLS = {
  modbus: { Poller: ModbusPoller, nodes: ["node-red-contrib-modbus", "modbus-client.js", "modbus-flex-getter.js"] },
  opcua: { Poller: OpcUaPoller, nodes: ["node-red-contrib-opcua", "102-opcuaclient.js", "105-opcuaendpoint.js"] },
};
// EX_CONFIG, which tells systemd that a restart will not help.
const BAD_CONFIG = 78;

let config, poller;
try {
  config = readConfig(process.env);
  poller = new PROTOCOLS[config.protocol].Poller(config);
} catch (error) {
  console.error(error.message);
  process.exit(BAD_CONFIG);
}
Object.assign(process.env, config.flowVariables);

module.exports = {
  userDir: __dirname,
  flowFile: path.join(__dirname, `${config.protocol}.json`),
  functionGlobalContext: { poller },
  nodesIncludes: ["10-function.js", "10-mqtt.js", ...PROTOCOLS[config.protocol].nodes],
  mqttReconnectTime: 2000,
  logging: { console: { level: "info", handler: () => logHandler(config.password) } },

  // With neither root, Node-RED has no editor and listens on no port.
  httpAdminRoot: false,
  httpNodeRoot: false,
  uiHost: "127.0.0.1",
  readOnly: true,
  // opcua_cred.json holds only the names of environment variables.
  credentialSecret: false,
  functionExternalModules: false,
  externalModules: { autoInstall: false, palette: { allowInstall: false }, modules: { allowInstall: false } },
  telemetry: { enabled: false, updateNotification: false },
};
