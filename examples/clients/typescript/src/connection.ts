import { setTimeout as sleep } from "node:timers/promises";

import { Code, ConnectError, type Interceptor, type Transport } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\]):\d+$/;
const TRANSIENT = [
  Code.Unavailable,
  Code.Canceled,
  Code.Aborted,
  Code.Internal,
  Code.Unknown,
  Code.ResourceExhausted,
];

/** Uses TLS, with the system's authorities, unless the server is on this machine. */
export function connect(): Transport {
  const server = process.env.STRETTO_SERVER || "127.0.0.1:7400";
  return createGrpcTransport({
    baseUrl: `${LOOPBACK.test(server) ? "http" : "https"}://${server}`,
    pingIntervalMs: 10_000,
    pingTimeoutMs: 10_000,
    interceptors: [identify],
  });
}

const identify: Interceptor = (next) => (request) => {
  const { STRETTO_NAMESPACE: namespace, STRETTO_TOKEN: token } = process.env;
  if (namespace) request.header.set("x-stretto-namespace", namespace);
  if (token) request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

/** Repeats a call while the server is away or the namespace is over its quota. */
export async function retry<T>(call: () => Promise<T>, wanted = () => true): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!isTransient(error) || !wanted()) throw error;
      console.error(`Trying again: ${error}`);
      await sleep(1000);
    }
  }
}

export function isTransient(error: unknown): boolean {
  return error instanceof ConnectError && TRANSIENT.includes(error.code);
}
