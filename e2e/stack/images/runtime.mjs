// A small Node runtime for Fission, which behaves like Fission's own wherever a rollout can tell.
//
// - Until it has loaded a function, every path answers 500. There is no /healthz.
// - Once it has, it refuses to load another, with 400.
// - After a restart it has forgotten its function.
// - The log of an import that fails does not hold the cause, and a wrong export is logged as loaded.
// - A request to load that names no file is never answered.
//
// Its answers have the same headers for the tests as those of runtime.py.

import { existsSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

let handler;
let routed = 0;

// The real one outlives what the function throws outside a request.
process.on("uncaughtException", (error) => console.error(`Caught exception: ${error}`));

// load takes an entry point of the form file, or file.export.
async function load({ filepath, functionName }) {
  const [file, exported = "default"] = (functionName || "index").split(".");
  const bare = join(filepath, statSync(filepath).isFile() ? "" : file);
  const whole = [".js", ".mjs", ".cjs"].map((extension) => bare + extension).find(existsSync) ?? bare;
  try {
    // The real one also ends by trying the name without its extension, and reports only that error.
    const module = await import(whole).catch(() => import(bare));
    console.log("user code loaded");
    return module[exported] ?? module.default?.[exported];
  } catch (error) {
    console.error(`user code load error: ${error}`);
  }
}

async function answer(request, response) {
  const body = await text(request);
  const url = new URL(request.url, "http://runtime");
  if (request.method === "POST" && ["/specialize", "/v2/specialize"].includes(url.pathname)) {
    if (handler) return { status: 400, body: "Not a generic container" };
    const found = await load(url.pathname === "/specialize" ? { filepath: "/userfunc/user" } : JSON.parse(body));
    if (typeof found !== "function") return { status: 500, body: "{}" };
    handler = found;
    return { status: 202 };
  }
  if (!handler) return { status: 500, body: "Generic container: no requests supported" };
  Object.assign(request, { body, path: url.pathname, query: Object.fromEntries(url.searchParams) });
  try {
    return await handler({ request, response });
  } catch (error) {
    console.error(`Function error: ${error}`);
    return { status: 500, body: "Internal server error" };
  }
}

createServer(async (request, response) => {
  const name = request.headers["x-fission-function-name"];
  if (name) {
    response.setHeader("X-Earlier-Requests", routed++);
    response.setHeader("X-Function", `${name}@${request.headers["x-fission-function-resourceversion"]}`);
  }
  const { status, body = "", headers } = await answer(request, response);
  response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
}).listen(8888);
