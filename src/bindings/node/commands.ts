import {
  checkOptions,
  getExpiryKind,
  getExpiryTime,
  KEEP,
  type Methods,
  optionNames,
  toExpiry,
  trySetSmallValue,
} from "./native.js";
import type {
  Bytes,
  ExpireOptions,
  ExpiryOptions,
  Item,
  ItemInfo,
  Limits,
  LoadMode,
  ReadOptions,
  ScanPage,
  SetOptions,
  Stats,
} from "./types.js";

type Result<IsAsync extends boolean, T> = IsAsync extends true ? Promise<T> : T;

const noOptions = {};

function requireExpiry(options: ExpiryOptions | undefined): void {
  if (options?.ttl === undefined && options?.expiresAt === undefined) {
    throw new TypeError("options must be an object with ttl or expiresAt");
  }
}

/** The methods that `Store` has synchronously, and `store.promises` asynchronously. */
export class Commands<IsAsync extends boolean> {
  readonly #native: Methods;
  readonly #handle: object | undefined; // Only if the calls are synchronous.

  /** @internal */
  constructor(native: Methods) {
    this.#native = native;
    this.#handle = native.handle;
  }

  /** Returns whether `when` was met. Without `ttl` or `expiresAt`, the key has no deadline. */
  set(key: Bytes, value: Bytes, options: SetOptions = noOptions): Result<IsAsync, boolean> {
    checkOptions(options, optionNames.set);
    // The native code is slow at reading properties, so it gets the object only if it needs it.
    const needsOptions =
      (options.when ?? options.metadata ?? options.tags ?? options.staleFor) !== undefined;
    const handle = needsOptions ? undefined : this.#handle;
    if (handle !== undefined && trySetSmallValue(handle, key, value, options)) return true as never;
    return this.#native.set(
      key,
      value,
      getExpiryKind(options),
      getExpiryTime(options),
      needsOptions ? options : undefined,
    );
  }

  /** Returns the value, the deadline and the metadata of one version. */
  getItem(key: Bytes, options: ReadOptions = noOptions): Result<IsAsync, Item | undefined> {
    checkOptions(options, optionNames.read);
    return this.#native.getItem(key, options.stale);
  }

  /** Reads no value. */
  getInfo(key: Bytes, options: ReadOptions = noOptions): Result<IsAsync, ItemInfo | undefined> {
    checkOptions(options, optionNames.read);
    return this.#native.getInfo(key, options.stale);
  }

  getRange(key: Bytes, offset: number, length: number): Result<IsAsync, Buffer | undefined> {
    return this.#native.getRange(key, offset, length);
  }

  has(key: Bytes): Result<IsAsync, boolean> {
    return this.#native.has(key);
  }

  /** Returns the milliseconds left, `Infinity` without a deadline, or `undefined` on a miss. */
  ttl(key: Bytes): Result<IsAsync, number | undefined> {
    return this.#native.ttl(key);
  }

  /** An `expected` of `undefined` expects no key. By default the key keeps its deadline. */
  compareAndSet(
    key: Bytes,
    expected: Bytes | undefined,
    value: Bytes,
    options: ExpiryOptions = noOptions,
  ): Result<IsAsync, boolean> {
    return this.#native.compareAndSet(key, expected, value, ...toExpiry(options, undefined, KEEP));
  }

  /** `options` apply only to a new key. The sum is a bigint if a number cannot hold it exactly. */
  increment(
    key: Bytes,
    amount: number | bigint = 1,
    options: ExpiryOptions = noOptions,
  ): Result<IsAsync, number | bigint> {
    return this.#native.increment(key, amount, ...toExpiry(options));
  }

  /** Does not rewrite the value, and renews a stale key. By default the key keeps its deadline. */
  setMetadata(
    key: Bytes,
    metadata: Bytes,
    options: ExpiryOptions = noOptions,
  ): Result<IsAsync, boolean> {
    return this.#native.setMetadata(key, metadata, ...toExpiry(options, undefined, KEEP));
  }

  expire(key: Bytes, options: ExpireOptions): Result<IsAsync, boolean> {
    requireExpiry(options);
    return this.#native.expire(key, ...toExpiry(options, optionNames.expire), options);
  }

  persist(key: Bytes): Result<IsAsync, boolean> {
    return this.#native.persist(key);
  }

  getAndRenew(key: Bytes, options: ExpiryOptions): Result<IsAsync, Buffer | undefined> {
    requireExpiry(options);
    return this.#native.getAndRenew(key, ...toExpiry(options));
  }

  getAndDelete(key: Bytes): Result<IsAsync, Buffer | undefined> {
    return this.#native.getAndDelete(key);
  }

  delete(key: Bytes): Result<IsAsync, boolean> {
    return this.#native.delete(key);
  }

  deleteByTag(tag: Bytes): Result<IsAsync, number> {
    return this.#native.deleteByTag(tag);
  }

  // The methods below are not available in a batch.

  getMany(keys: readonly Bytes[]): Result<IsAsync, (Buffer | undefined)[]> {
    return this.#native.getMany(keys);
  }

  /** Examines about `count` keys, and returns those that match the Redis glob `pattern`. */
  scan(cursor = 0, pattern: Bytes = "*", count = 256): Result<IsAsync, ScanPage> {
    return this.#native.scan(cursor, pattern, count);
  }

  deleteMatching(pattern: Bytes): Result<IsAsync, number> {
    return this.#native.deleteMatching(pattern);
  }

  size(): Result<IsAsync, number> {
    return this.#native.size();
  }

  clear(): Result<IsAsync, void> {
    return this.#native.clear();
  }

  /** Makes all earlier writes survive a power loss. */
  sync(): Result<IsAsync, void> {
    return this.#native.sync();
  }

  checkpoint(): Result<IsAsync, void> {
    return this.#native.checkpoint();
  }

  removeExpired(): Result<IsAsync, number> {
    return this.#native.removeExpired();
  }

  compact(): Result<IsAsync, void> {
    return this.#native.compact();
  }

  promote(): Result<IsAsync, boolean> {
    return this.#native.promote();
  }

  setLimits(limits: Limits): Result<IsAsync, void> {
    checkOptions(limits, optionNames.limits);
    return this.#native.setLimits(limits);
  }

  stats(): Result<IsAsync, Stats> {
    return this.#native.stats();
  }

  /** Writes a snapshot, which appears complete or not at all, and returns its key count. */
  dump(path: string): Result<IsAsync, number> {
    return this.#native.dump(path);
  }

  /** Loads a snapshot, and returns the count of loaded keys. */
  load(path: string, mode: LoadMode = "merge"): Result<IsAsync, number> {
    return this.#native.load(path, mode);
  }

  close(): Result<IsAsync, void> {
    return this.#native.close();
  }
}
