import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { afterEach, beforeEach, expect, test } from "vitest";
import { makePath, open, runScript } from "./support.js";

let directory, store;
beforeEach(() => void (store = open((directory = makePath()))));
afterEach(() => store.close());

test.for(["sync", "async"])("runs each command in its %s form", async (form) => {
  const calls = form === "sync" ? store : store.promises;
  const deadline = new Date("2100-01-01T00:00:00Z");
  expect(await calls.set("k", "12", { expiresAt: deadline })).toBe(true);
  expect(await calls.set("k", "other", { when: "absent" })).toBe(false);
  expect(await calls.increment("k", 2n ** 60n)).toBe(2n ** 60n + 12n);
  expect(await calls.compareAndSet("k", `${2n ** 60n + 12n}`, Buffer.from("value"))).toBe(true);
  expect((await calls.getItem("k")).expiresAt).toBe(deadline.getTime());
  expect(await calls.expire("k", { ttl: 60_000, lt: true })).toBe(true);
  await calls.set("k", "value", { ttl: "keep" });
  expect(await calls.ttl("k")).toBeLessThanOrEqual(60_000);
  expect(await calls.persist("k")).toBe(true);
  expect([await calls.ttl("k"), await calls.ttl("absent")]).toEqual([Infinity, undefined]);
  expect(`${await calls.getRange("k", 1, 3)}`).toBe("alu");
  expect(await calls.getMany(["k", "absent"])).toEqual([Buffer.from("value"), undefined]);
  expect([...store.keys("k*")]).toEqual([Buffer.from("k")]);
  const backup = makePath();
  expect(await calls.dump(backup)).toBe(1);
  expect(`${await calls.getAndDelete("k")}`).toBe("value");
  expect(await calls.load(backup, "replace")).toBe(1);
  expect(await calls.stats()).toMatchObject({
    keys: 1,
    maxDisk: undefined,
    eviction: "noeviction",
  });
  expect([await calls.delete("k"), await calls.get("k")]).toEqual([true, undefined]);
});

test("keeps the bytes of keys and values of every size", async () => {
  for (const size of [0, 1, 42, 125, 126, 127, 128, 1023, 1024, 4096, 20_000]) {
    const ascii = "a".repeat(size);
    // The last two have the same low byte as an ASCII character, or fit in Latin-1.
    for (const text of [ascii, "€".repeat(size), `${ascii}😀`, `${ascii}š`, `${ascii}é`]) {
      store.set(text, text);
      expect(store.get(Buffer.from(text)).toString()).toBe(text);
      expect(store.getString(text)).toBe(text);
      store.set(Buffer.from(text), new TextEncoder().encode(`..${text}!`).subarray(2));
      expect(store.getString(text)).toBe(`${text}!`);
    }
  }
  for (const size of [32_767, 32_768, 32_769, 1_000_000]) {
    const value = randomBytes(size);
    store.set("k", value);
    expect(store.get("k").equals(value)).toBe(true);
    expect(store.batch(() => store.get("k")).equals(value)).toBe(true);
  }
  const large = randomBytes(5_000_000);
  await store.promises.set("large", new Uint8Array(large).subarray(1));
  expect((await store.promises.get("large")).equals(large.subarray(1))).toBe(true);
});

test("sets a small binary value with each kind of expiry, and in a batch", () => {
  const value = new Uint8Array(new SharedArrayBuffer(3)).fill(7);
  const deadline = new Date("2100-01-01T00:00:00Z");
  expect(store.set("k", value, { expiresAt: deadline })).toBe(true);
  store.set("k", value.subarray(1), { ttl: "keep" });
  const expected = { value: Buffer.of(7, 7), expiresAt: deadline.getTime() };
  expect(store.getItem("k")).toMatchObject(expected);
  const fail = () => {
    store.set("k", value);
    throw new Error("abort");
  };
  expect(() => store.batch(fail)).toThrow("abort");
  expect(store.getItem("k")).toMatchObject(expected);
  store.set("k", value, { ttl: 60_000 });
  expect(store.ttl("k")).toBeLessThanOrEqual(60_000);
  store.set("k", value);
  expect(store.ttl("k")).toBe(Infinity);
  expect(() => store.set(42, value)).toThrow("key must be");
});

test("trains a dictionary with its own zstd", () => {
  const makeValue = (index) =>
    JSON.stringify({ index, state: "active", region: "eu-west", plan: "standard" });
  for (let index = 0; index < 30_000; index++) store.set(`${index}`, makeValue(index));
  store.compact();
  store.close();
  store = open(directory);
  expect(store.get("777").toString()).toBe(makeValue(777));
});

test("applies a batch whole or not at all", () => {
  expect(store.batch(() => store.batch(() => store.increment("n")) + Number(store.get("n")))).toBe(
    2,
  );
  const error = new Error("rollback");
  const fail = () => {
    store.delete("n");
    throw error;
  };
  expect(() => store.batch(fail)).toThrow(error);
  expect(() => store.batch(async () => store.delete("n"))).toThrow("synchronous");
  expect(() => store.batch(() => store.size())).toThrow("batch");
  expect(store.has("n")).toBe(true);
});

test("streams a value with attributes, and discards an unfinished one", async () => {
  const chunks = Array.from({ length: 20 }, () => randomBytes(100_000));
  await pipeline(
    chunks,
    store.createWriteStream("k", { ttl: 0, metadata: "etag", tags: ["user"], staleFor: 60_000 }),
  );
  await expect(pipeline(chunks, store.createWriteStream("k", { size: 5 }))).rejects.toThrow(
    "5 bytes",
  );
  expect(store.createReadStream("k")).toBeUndefined();
  const stream = store.createReadStream("k", { stale: true, start: 10, end: 1_000_000 });
  expect(stream.info).toMatchObject({
    valueSize: 2_000_000,
    metadata: Buffer.from("etag"),
    isStale: true,
  });
  expect(store.deleteByTag("user")).toBe(1);
  expect((await buffer(stream)).equals(Buffer.concat(chunks).subarray(10, 1_000_001))).toBe(true);
});

test("names the cause of an error", async () => {
  for (const [call, message] of [
    [() => store.set("k", "v", 1000), "must be an object"],
    [() => store.set("k", "v", { tll: 1000 }), '"tll"'],
    [() => store.set("k", "v", { ttl: NaN }), "ttl must be"],
    [() => store.set("k", "v", { tags: "user" }), "tags must be an array"],
    [() => store.set("k", {}), "value must be"],
    [() => store.get(1), "key must be"],
    [() => store.getItem("k", { stal: true }), '"stal"'],
    [() => store.dump("a\0b"), "NUL"],
    [() => store.expire("k", {}), "ttl or expiresAt"],
    [() => open(makePath(), { maxDisk: -1 }), "maxDisk"],
  ]) {
    expect(call).toThrow(message);
  }
  await expect(store.promises.set("k", 1)).rejects.toThrow("value must be");
  await expect(store.batch(() => [store.promises.set("k", "v")])[0]).rejects.toThrow("in a batch");
  await expect(store.promises.load(makePath())).rejects.toMatchObject({ code: "ENOENT" });
  store.close();
  await expect(store.promises.size()).rejects.toMatchObject({ code: "closed" });
});

test("getOrCompute shares a result or an error, and serves stale", async () => {
  const load = async () => `${await store.promises.increment("runs")}`;
  const values = await Promise.all(
    Array.from({ length: 50 }, () => store.getOrCompute("k", load, { ttl: 60_000 })),
  );
  expect(new Set(values.map(String))).toEqual(new Set(["1"]));

  const error = new Error("unavailable");
  const fail = () => Promise.reject(error);
  const results = await Promise.allSettled(
    Array.from({ length: 20 }, () => store.getOrCompute("other", fail)),
  );
  expect(results.every((result) => result.reason === error)).toBe(true);
  await expect(store.getOrCompute("other", () => 5)).rejects.toThrow("loader's result");
  store.set("other", "old", { ttl: 0, staleFor: 60_000 });
  expect(`${await store.getOrCompute("other", fail, { staleIfError: true })}`).toBe("old");
  expect(await store.getOrCompute("absent", () => undefined)).toBeUndefined();
});

test("cluster workers and threads share the store, and exit with it open", async () => {
  await runScript(
    directory,
    `import cluster from "node:cluster";
     import { isMainThread, Worker } from "node:worker_threads";
     if (isMainThread && cluster.isPrimary) for (let n = 0; n < 2; n++) cluster.fork(), new Worker(import.meta.filename);
     for (let n = 0; n < 1000; n++) store.increment("count");
     await store.getOrCompute("once", () => String(store.increment("runs")));
     if (cluster.isWorker) process.exit();`,
  );
  expect([store.get("count"), store.get("runs")].map(String)).toEqual(["5000", "1"]);
});

test("another caller takes over the loader of a terminated worker", async () => {
  const output = await runScript(
    directory,
    `import { once } from "node:events";
     import { isMainThread, parentPort, Worker } from "node:worker_threads";
     if (isMainThread) {
       const worker = new Worker(import.meta.filename);
       await once(worker, "message");
       await worker.terminate();
       console.log(String(await store.getOrCompute("k", () => "main")));
     } else {
       await store.getOrCompute("k", () => new Promise((resolve) => parentPort.postMessage(!!(globalThis.held = resolve))));
     }`,
  );
  expect(output).toBe("main\n");
});

test("shares values with Python", ({ skip }) => {
  skip(!process.env.TTLSTORE_PYTHON, "TTLSTORE_PYTHON does not name a Python that has the package");
  store.set("from-node", "é");
  const source =
    "import sys, ttlstore; c = ttlstore.Cache(sys.argv[1]); c['from-python'] = c['from-node'].decode() * 2";
  execFileSync(process.env.TTLSTORE_PYTHON, ["-c", source, directory]);
  expect(store.get("from-python").toString()).toBe("éé");
});
