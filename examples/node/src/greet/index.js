const { greeting } = require("./greeting.js");

// GET /greet?name=world
exports.handler = async (context) => ({
  status: 200,
  headers: { "Content-Type": "text/plain" },
  body: greeting(context.request.query.name),
});
