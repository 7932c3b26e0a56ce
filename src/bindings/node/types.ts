/** A string is stored as UTF-8. */
export type Bytes = string | Uint8Array;

export type Eviction =
  | "noeviction"
  | `allkeys-${"adaptive" | "lru" | "lfu" | "random"}`
  | `volatile-${"lru" | "lfu" | "random" | "ttl"}`;

/** Sizes are in bytes, and `Infinity` removes a quota. The store records all but `maxMemory`. */
export interface Limits {
  maxMemory?: number;
  maxDisk?: number;
  maxKeys?: number;
  eviction?: Eviction;
  logRetention?: number;
  /** How many milliseconds the bytes of a removed entry may stay on disk. */
  purgeAfter?: number;
}

export interface OpenOptions extends Limits {
  sync?: "everysec" | "always" | "no";
  readOnly?: boolean;
  createIfMissing?: boolean;
}

/** Give one of these at most. A time that is not in the future deletes the key. */
export interface ExpiryOptions {
  /** Milliseconds, `Infinity` for no deadline, or `"keep"` for the key's current one. */
  ttl?: number | "keep";
  /** A `Date`, or Unix milliseconds. */
  expiresAt?: number | Date;
}

export interface Attributes {
  metadata?: Bytes;
  tags?: readonly Bytes[];
  /** How many milliseconds after its deadline a read with `stale` still finds the key. */
  staleFor?: number;
}

export interface SetOptions extends ExpiryOptions, Attributes {
  when?: "always" | "absent" | "present";
}

export interface WriteStreamOptions extends SetOptions {
  /** The exact size, with which a value that is too large is refused before it evicts anything. */
  size?: number;
}

/** The conditions of Redis's PEXPIRE. */
export interface ExpireOptions extends ExpiryOptions {
  nx?: boolean;
  xx?: boolean;
  gt?: boolean;
  lt?: boolean;
}

export interface ComputeOptions extends ExpiryOptions, Attributes {
  staleIfError?: boolean;
  staleWhileRevalidate?: boolean;
}

export interface ReadOptions {
  stale?: boolean;
}

/** Returns `undefined` if the value does not exist. */
export type Loader = () => Bytes | undefined | PromiseLike<Bytes | undefined>;

export type LoadMode = "merge" | "keep-existing" | "replace";

export interface Item {
  value: Buffer;
  expiresAt: number | undefined;
  metadata: Buffer;
}

export interface ItemInfo {
  valueSize: number;
  expiresAt: number | undefined;
  metadata: Buffer;
  tags: Buffer[];
  staleFor: number;
  isStale: boolean;
}

export interface ScanPage {
  /** For the next call, or 0 at the end. */
  cursor: number;
  keys: Buffer[];
}

export interface Stats {
  keys: number;
  expires: number;
  overdueKeys: number;
  dataBytes: number;
  expiredKeys: number;
  evictedKeys: number;
  sequence: number;
  usedDisk: number;
  usedMemory: number;
  maxMemory: number;
  maxDisk: number | undefined;
  maxKeys: number | undefined;
  eviction: Eviction;
  logRetention: number;
  purgeAfter: number;
  keyspaceHits: number;
  keyspaceMisses: number;
  timeInDoubt: boolean;
  backgroundError: string;
}
