// Loads the native module, and converts options to its positional arguments.
import { Buffer } from "node:buffer"; // The global one is a getter.
import { constants } from "node:os";
import { join } from "node:path";
import type { Bytes, ExpiryOptions, ItemInfo, OpenOptions } from "./types.js";

export type Methods = Record<string, (...parameters: unknown[]) => never>;

export interface NativeStream {
  readonly info: ItemInfo;
  readonly async: {
    read(offset: number, buffer: Buffer): Promise<number>;
    write(chunk: Buffer): Promise<void>;
    commit(options: unknown): Promise<boolean>;
  };
  release(): void;
}

export type NativeStore = Methods & { readonly async: Methods; readonly handle: object };

const addon = {
  exports: {} as {
    open(directory: string, options: OpenOptions): NativeStore;
    /** Holds a small value for one `get` or `set`. */
    scratch: Buffer;
    get(handle: object, key: Bytes): Buffer | number | undefined;
    set(handle: object, key: Bytes): void;
  },
};
// Node exports its own zstd, which must not be mixed with the package's.
const { RTLD_NOW, RTLD_DEEPBIND } = constants.dlopen;
process.dlopen(addon, join(import.meta.dirname, "ttlstore.node"), RTLD_NOW | RTLD_DEEPBIND);

const { scratch, get, set } = addon.exports;
const scratchHeader = new Float64Array(scratch.buffer, 0, 3); // The native code's ScratchHeader.
const scratchValue = new Uint8Array(scratch.buffer, scratchHeader.byteLength, 1024);

export const openNative = addon.exports.open;

export function getValue(handle: object, key: Bytes): Buffer | undefined {
  const result = get(handle, key);
  if (typeof result !== "number") return result;
  const value = Buffer.allocUnsafe(result);
  scratch.copy(value, 0, 0, result);
  return value;
}

/** Returns false, and does nothing, unless `value` is a buffer that is small enough to copy. */
export function trySetSmallValue(
  handle: object,
  key: Bytes,
  value: Bytes,
  options: ExpiryOptions,
): boolean {
  if (!(value instanceof Uint8Array) || value.length > scratchValue.length) return false;
  // Before the buffer is filled, since a getter in `options` may call a store.
  const kind = getExpiryKind(options);
  const time = getExpiryTime(options);
  scratchValue.set(value);
  scratchHeader[0] = value.length;
  scratchHeader[1] = kind;
  scratchHeader[2] = time;
  set(handle, key);
  return true;
}

// The values of Expiry::Kind.
export const NEVER = 0;
export const KEEP = 1;
const AFTER = 2;
const AT = 3;

export function getExpiryKind({ ttl, expiresAt }: ExpiryOptions, defaultKind = NEVER): number {
  if (expiresAt !== undefined) {
    if (ttl !== undefined) throw new TypeError("give ttl or expiresAt, not both");
    const time = expiresAt instanceof Date ? expiresAt.getTime() : expiresAt;
    if (Number.isFinite(time)) return AT;
    throw new TypeError("expiresAt must be a valid Date or Unix milliseconds");
  }
  if (Number.isFinite(ttl)) return AFTER;
  if (ttl === undefined) return defaultKind;
  if (ttl === Infinity) return NEVER;
  if (ttl === "keep") return KEEP;
  throw new TypeError('ttl must be a number of milliseconds, or "keep"');
}

export function getExpiryTime({ ttl, expiresAt }: ExpiryOptions): number {
  return typeof ttl === "number" ? ttl : Number(expiresAt ?? 0);
}

/** An option with a wrong name, or a number in place of the object, could lose a TTL or a quota. */
export function checkOptions(options: object, names: readonly string[]): void {
  if (typeof options !== "object" || options === null || options instanceof Date) {
    throw new TypeError(`options must be an object with any of: ${names.join(", ")}`);
  }
  for (const name in options) {
    // The first name is the most common one.
    if (name !== names[0] && !names.includes(name)) {
      throw new TypeError(`unknown option ${JSON.stringify(name)}; use ${names.join(", ")}`);
    }
  }
}

const expiryNames = ["ttl", "expiresAt"];
const attributeNames = [...expiryNames, "metadata", "tags", "staleFor"];
const limitNames = ["maxMemory", "maxDisk", "maxKeys", "eviction", "logRetention", "purgeAfter"];

export const optionNames = {
  expiry: expiryNames,
  expire: [...expiryNames, "nx", "xx", "gt", "lt"],
  set: [...attributeNames, "when"],
  writeStream: [...attributeNames, "when", "size"],
  compute: [...attributeNames, "staleIfError", "staleWhileRevalidate"],
  read: ["stale"],
  readStream: ["stale", "start", "end"],
  limits: limitNames,
  open: [...limitNames, "sync", "readOnly", "createIfMissing"],
};

export function toExpiry(
  options: ExpiryOptions,
  names = optionNames.expiry,
  defaultKind = NEVER,
): [kind: number, time: number] {
  checkOptions(options, names);
  return [getExpiryKind(options, defaultKind), getExpiryTime(options)];
}
