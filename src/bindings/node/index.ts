import { fileURLToPath } from "node:url";
import { Commands } from "./commands.js";
import {
  checkOptions,
  getValue,
  type NativeStore,
  type NativeStream,
  openNative,
  optionNames,
  toExpiry,
} from "./native.js";
import { ValueReadStream, ValueWriteStream } from "./streams.js";
import type {
  Bytes,
  ComputeOptions,
  Loader,
  OpenOptions,
  ReadOptions,
  WriteStreamOptions,
} from "./types.js";

export type * from "./types.js";
export type { Store, StorePromises, ValueReadStream, ValueWriteStream };

/** Opens the store in `directory`, and by default creates it if it is missing. */
export function open(directory: string | URL, options: OpenOptions = {}): Store {
  checkOptions(options, optionNames.open);
  return new Store(
    openNative(directory instanceof URL ? fileURLToPath(directory) : directory, options),
  );
}

/** The same methods in Node's thread pool. Do not change a buffer until its call has settled. */
class StorePromises extends Commands<true> {
  readonly #native: NativeStore;

  /** @internal */
  constructor(native: NativeStore, checkNotInBatch: () => void) {
    super(native.async);
    this.#native = native;
    // So an invalid argument is a rejection too.
    const methods = this as unknown as Record<string, (...parameters: unknown[]) => unknown>;
    for (const name of [...Object.getOwnPropertyNames(Commands.prototype), "get"]) {
      if (name === "constructor") continue;
      const method = methods[name].bind(this);
      methods[name] = async (...parameters) => {
        checkNotInBatch();
        return method(...parameters);
      };
    }
  }

  async get(key: Bytes): Promise<Buffer | undefined> {
    const reader = await (this.#native.async.openReader(key, false) as Promise<
      NativeStream | undefined
    >);
    if (reader === undefined) return undefined;
    try {
      const value = Buffer.allocUnsafe(reader.info.valueSize);
      await reader.async.read(0, value);
      return value;
    } finally {
      reader.release();
    }
  }
}

/** Errors have a `code`, which is the name of the C++ `Errc` or of the errno. */
class Store extends Commands<false> implements Disposable, AsyncDisposable {
  readonly promises: StorePromises;
  readonly #native: NativeStore;
  readonly #handle: object;
  // For each unsettled getOrCompute, the exceptions of the loaders that it may be waiting for.
  readonly #loaderErrors = new Set<Map<number, unknown>>();
  #loaderErrorCount = 0;
  #batchDepth = 0;

  /** @internal */
  constructor(native: NativeStore) {
    super(native);
    this.#native = native;
    this.#handle = native.handle;
    this.promises = new StorePromises(native, () => {
      if (this.#batchDepth > 0) throw new TypeError("store.promises cannot be used in a batch");
    });
  }

  get(key: Bytes): Buffer | undefined {
    return getValue(this.#handle, key);
  }

  /** Decodes the value as UTF-8, which is faster than `get(key)?.toString()`. */
  getString(key: Bytes): string | undefined {
    return this.#native.getString(key);
  }

  /** Yields the keys that match a Redis glob, in an unspecified order. */
  *keys(pattern: Bytes = "*"): Generator<Buffer> {
    let cursor = 0;
    do {
      const page = this.scan(cursor, pattern);
      yield* page.keys;
      cursor = page.cursor;
    } while (cursor !== 0);
  }

  /** Makes the synchronous calls in `body` atomic, and applies none if it throws. */
  batch<T>(body: () => T): T {
    const message = "the body of a batch must be synchronous";
    if (Object.prototype.toString.call(body) === "[object AsyncFunction]")
      throw new TypeError(message);
    let result!: T;
    this.#native.batch(() => {
      this.#batchDepth++;
      try {
        result = body();
      } finally {
        this.#batchDepth--;
      }
      if (result instanceof Promise) throw new TypeError(message);
    });
    return result;
  }

  /** On a miss, one caller in all processes runs `loader`, and the others await its result. */
  async getOrCompute(
    key: Bytes,
    loader: Loader,
    options: ComputeOptions = {},
  ): Promise<Buffer | undefined> {
    const expiry = toExpiry(options, optionNames.compute);
    const info = this.getInfo(key);
    const cached =
      info && (info.valueSize < 1 << 18 ? this.get(key) : await this.promises.get(key));
    if (cached !== undefined) return cached;

    const { promise, resolve, reject } = Promise.withResolvers<Buffer | undefined>();
    const errors = new Map<number, unknown>();
    const events = {
      resolve,
      reject,
      rethrow: (id: number) => reject(errors.get(id)),
      load: (onValue: (value: unknown) => void, onError: (id: number) => void) => {
        Promise.try(loader)
          .then(onValue)
          .catch((error: unknown) => {
            const id = ++this.#loaderErrorCount;
            for (const each of this.#loaderErrors) each.set(id, error);
            onError(id);
          });
      },
    };
    this.#native.getOrCompute(key, ...expiry, options, () => events);
    this.#loaderErrors.add(errors);
    return promise.finally(() => this.#loaderErrors.delete(errors));
  }

  /** Returns `undefined` on a miss. `end` is inclusive, as in `fs.createReadStream`. */
  createReadStream(
    key: Bytes,
    options: ReadOptions & { start?: number; end?: number } = {},
  ): ValueReadStream | undefined {
    checkOptions(options, optionNames.readStream);
    const { stale, start = 0, end = Infinity } = options;
    const reader = this.#native.openReader(key, stale) as NativeStream | undefined;
    return reader && new ValueReadStream(reader, start, end);
  }

  createWriteStream(key: Bytes, options: WriteStreamOptions = {}): ValueWriteStream {
    const expiry = toExpiry(options, optionNames.writeStream);
    return new ValueWriteStream(this.#native.openWriter(key, ...expiry, options.size), options);
  }

  [Symbol.dispose](): void {
    this.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.promises.close();
  }
}
