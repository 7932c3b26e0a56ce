import keyvTestSuite, { keyvIteratorTests } from "@keyv/test-suite";
import { createCache } from "cache-manager";
import Keyv5 from "keyv";
import Keyv6 from "keyv6";
import * as vitest from "vitest";
import { KeyvTtlstore, makePath } from "./support.js";

const { afterEach, describe, expect, test } = vitest;
const directory = makePath();
const adapters = [];

function makeAdapter() {
  adapters.push(new KeyvTtlstore(directory));
  return adapters.at(-1);
}

afterEach(async () => {
  makeAdapter().store.clear();
  for (const adapter of adapters.splice(0)) await adapter.disconnect();
});

describe("keyv 5's published suite", () => {
  keyvTestSuite(vitest, Keyv5, makeAdapter);
  keyvIteratorTests(vitest, Keyv5, makeAdapter);
});

describe.for([Keyv5, Keyv6])("keyv %#", (Keyv) => {
  const makeKeyv = (options) => new Keyv({ store: makeAdapter(), ...options });

  test("keeps the types of values", async () => {
    const keyv = makeKeyv();
    for (const value of ["", "'\"\\", 0, false, null, { a: [1] }, Buffer.from("bytes")]) {
      expect(await keyv.set("k", value)).toBe(true);
      expect(await keyv.get("k")).toEqual(value);
    }
    expect([await keyv.delete("k"), await keyv.delete("k"), await keyv.get("k")]).toEqual([
      true,
      false,
      undefined,
    ]);
  });

  test("gives the store each TTL", async () => {
    const keyv = makeKeyv();
    await keyv.set("single", 1, 60_000.5);
    await keyv.setMany([{ key: "batch", value: 1, ttl: 60_000 }]);
    await keyv.set("expired", 1, -1);
    const { store } = adapters.at(-1);
    const minutes = [...store.keys()].map((key) => Math.ceil((store.ttl(key) - 1) / 60_000));
    expect([minutes, await keyv.has("expired")]).toEqual([[1, 1], false]);
  });

  test("runs batches", async () => {
    const keyv = makeKeyv();
    expect(
      await keyv.setMany([
        { key: "a", value: 1 },
        { key: "b", value: 2 },
      ]),
    ).toEqual([true, true]);
    expect(await keyv.getMany(["a", "absent", "b"])).toEqual([1, undefined, 2]);
    expect(await keyv.hasMany(["a", "absent"])).toEqual([true, false]);
    expect(await keyv.deleteMany(["a", "absent"])).toEqual(Keyv === Keyv6 ? [true, false] : true);
  });

  test("separates namespaces", async () => {
    const keyvs = [undefined, "a", "ab", "*"].map((namespace) =>
      makeKeyv(namespace && { namespace }),
    );
    for (const [index, keyv] of keyvs.entries()) await keyv.set("b:k", index);
    for (const [index, keyv] of keyvs.entries()) {
      expect(await Array.fromAsync(keyv.iterator())).toEqual([["b:k", index]]);
      await keyv.clear();
      expect(await keyv.has("b:k")).toBe(false);
    }
  });
});

test("works under cache-manager", async () => {
  const cache = createCache({ stores: [new Keyv5({ store: makeAdapter() })], ttl: 60_000 });
  let callCount = 0;
  for (let round = 0; round < 2; round++) expect(await cache.wrap("k", () => ++callCount)).toBe(1);
  await cache.mset([{ key: "a", value: [1] }]);
  expect(await cache.mget(["a", "k"])).toEqual([[1], 1]);
  expect(await cache.ttl("k")).toBeGreaterThan(Date.now());
  await cache.clear();
  expect(await cache.get("k")).toBeUndefined();
});
