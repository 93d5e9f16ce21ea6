// Ends Node before it connects to any other machine: a client that is set up wrongly would.
const { Socket } = require("node:net");
const { connect } = Socket.prototype;

Socket.prototype.connect = function (...given) {
  const [first, second] = Array.isArray(given[0]) ? given[0] : given;
  const host = (typeof first === "object" ? first.host : second) ?? "localhost";
  if (typeof host === "string" && !/^(127\.0\.0\.1|::1|(.+\.)?localhost)$/.test(host)) {
    console.error(`a connection to ${host} was stopped`);
    process.exit(99);
  }
  return connect.apply(this, given);
};
