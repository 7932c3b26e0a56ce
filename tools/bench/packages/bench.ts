// Times the Node package against lmdb-js, and through keyv against keyv's SQLite store.
import { randomBytes, randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import KeyvSqlite from "@keyv/sqlite";
import Keyv from "keyv";
import { open as openLmdb } from "lmdb";
import { open } from "../../../build/node/lib/index.js";
import KeyvTtlstore from "../../../build/node/lib/keyv.js";

const RUN_COUNT = 7;
const TTL = 3_600_000;

interface Engine {
  /** Includes a final sync where the engine has one. */
  setAll(keys: string[], value: Buffer): Promise<unknown>;
  /** Returns the total size of the values. */
  getAll(keys: string[]): Promise<number>;
  close(): unknown;
}

function openKeyv(keyv: Keyv, sync: () => unknown): Engine {
  return {
    async setAll(keys, value) {
      const text = value.toString("base64").slice(0, value.length);
      for (const key of keys) await keyv.set(key, text, TTL);
      sync();
    },
    async getAll(keys) {
      let size = 0;
      for (const key of keys) size += (await keyv.get(key)).length;
      return size;
    },
    close: () => keyv.disconnect(),
  };
}

const engines: Record<string, (directory: string) => Engine> = {
  ttlstore(directory) {
    const store = open(directory);
    return {
      async setAll(keys, value) {
        for (const key of keys) store.set(key, value, { ttl: TTL });
        store.sync();
      },
      getAll: async (keys) => keys.reduce((size, key) => size + store.get(key)!.length, 0),
      close: () => store.close(),
    };
  },
  "lmdb-js"(path) {
    const database = openLmdb<Buffer, string>({ path, encoding: "binary" });
    return {
      async setAll(keys, value) {
        await keys.map((key) => database.put(key, value)).at(-1);
        await database.flushed;
      },
      getAll: async (keys) => keys.reduce((size, key) => size + database.get(key)!.length, 0),
      close: () => database.close(),
    };
  },
  "keyv on ttlstore"(directory) {
    const adapter = new KeyvTtlstore(directory);
    return openKeyv(new Keyv({ store: adapter }), () => adapter.store.sync());
  },
  "keyv on SQLite"(directory) {
    const store = new KeyvSqlite({ uri: `sqlite://${join(directory, "db")}`, wal: true });
    return openKeyv(new Keyv({ store }), () => {});
  },
};

function shuffle(keys: string[]): string[] {
  const ranked = keys.map((key) => ({ key, rank: randomInt(2 ** 32) }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ key }) => key);
}

/** So that no engine pays for the garbage of the keys, or of the previous engine. */
async function collectGarbage(): Promise<void> {
  globalThis.gc!();
  await setTimeout(50); // Buffers are freed on another thread.
}

async function measureRates(name: string, size: number, keyCount: number): Promise<number[]> {
  const directory = mkdtempSync("/var/tmp/ttlstore-bench-");
  const engine = engines[name](directory);
  const keys = Array.from({ length: keyCount }, () => randomBytes(12).toString("hex"));
  const shuffled = shuffle(keys);
  const value = randomBytes(size);
  await collectGarbage();
  const startTime = performance.now();
  await engine.setAll(keys, value);
  const setTime = performance.now();
  if ((await engine.getAll(shuffled)) !== size * keyCount) throw new Error(`${name} lost a value`);
  const endTime = performance.now();
  await engine.close();
  rmSync(directory, { recursive: true });
  return [keyCount / (setTime - startTime), keyCount / (endTime - setTime)];
}

console.log(
  "| Node, thousands per second | Value | Phase | ttlstore | Peer | Ratio |\n|---|--:|---|--:|--:|--:|",
);
for (const [own, peer, scale] of [
  ["ttlstore", "lmdb-js", 1],
  ["keyv on ttlstore", "keyv on SQLite", 0.2],
] as const) {
  for (const [size, keyCount] of [
    [100, 100_000],
    [10_240, 10_000],
    [1 << 20, 100],
  ]) {
    const runs: number[][][] = [[], []];
    for (let run = 0; run < RUN_COUNT; run++) {
      for (const [index, name] of [own, peer].entries())
        runs[index].push(await measureRates(name, size, keyCount * scale));
    }
    for (const [phase, phaseName] of ["set", "get"].entries()) {
      const [ownRate, peerRate] = runs.map(
        (rates) => rates.map((each) => each[phase]).sort((a, b) => a - b)[RUN_COUNT >> 1],
      );
      const cells = [ownRate, peerRate, ownRate / peerRate].map((number) => number.toFixed(2));
      console.log(`| ${peer} | ${size} | ${phaseName} | ${cells.join(" | ")} |`);
    }
  }
}
