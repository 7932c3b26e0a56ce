import { EventEmitter } from "node:events";
import { open, type OpenOptions, type Store } from "./index.js";

/** A storage adapter for keyv 5 and 6: `new Keyv({ store: new KeyvTtlstore(directory) })`. */
export default class KeyvTtlstore extends EventEmitter {
  readonly store: Store;
  /** keyv 5 offers `iterator` only for the dialects that it knows. */
  readonly opts = { dialect: "redis" };
  #namespace: string | undefined;
  #prefix = "keyv::";
  #isKeyv6 = false;

  constructor(directory: string | URL, options?: OpenOptions) {
    super();
    this.store = open(directory, options);
  }

  /** Only keyv 6 reads this. Without `expires`, both versions pass relative TTLs. */
  get capabilities(): object {
    this.#isKeyv6 = true;
    return {};
  }

  get namespace(): string | undefined {
    return this.#namespace;
  }

  // The encoded name has no colon and no glob character.
  set namespace(name: string | undefined) {
    this.#namespace = name;
    this.#prefix = `keyv:${encodeURIComponent(name ?? "").replaceAll("*", "%2A")}:`;
  }

  async get(key: string): Promise<any> {
    return this.store.getString(this.#prefix + key);
  }

  async getMany(keys: string[]): Promise<any[]> {
    const values = this.store.getMany(keys.map((key) => this.#prefix + key));
    return values.map((value) => value?.toString());
  }

  async set(key: string, value: unknown, ttl?: number): Promise<boolean> {
    return this.store.set(this.#prefix + key, toText(value), { ttl });
  }

  async setMany(entries: { key: string; value: unknown; ttl?: number }[]): Promise<never> {
    const results = this.store.batch(() =>
      entries.map(({ key, value, ttl }) =>
        this.store.set(this.#prefix + key, toText(value), { ttl }),
      ),
    );
    return results as never;
  }

  async has(key: string): Promise<boolean> {
    return this.store.has(this.#prefix + key);
  }

  async hasMany(keys: string[]): Promise<boolean[]> {
    return keys.map((key) => this.store.has(this.#prefix + key));
  }

  async delete(key: string): Promise<boolean> {
    return this.store.delete(this.#prefix + key);
  }

  /** Returns a boolean for each key to keyv 6, and whether any key was present to keyv 5. */
  async deleteMany(keys: string[]): Promise<never> {
    const results = this.store.batch(() =>
      keys.map((key) => this.store.delete(this.#prefix + key)),
    );
    return (this.#isKeyv6 ? results : results.includes(true)) as never;
  }

  /** Deletes only the keys of this adapter's namespace. */
  async clear(): Promise<void> {
    await this.store.promises.deleteMatching(`${this.#prefix}*`);
  }

  async *iterator(): AsyncGenerator<any> {
    const prefix = this.#prefix;
    let cursor = 0;
    do {
      const page = await this.store.promises.scan(cursor, `${prefix}*`);
      for (const key of page.keys) {
        const value = this.store.getString(key);
        if (value !== undefined) yield [key.toString().slice(prefix.length), value];
      }
      cursor = page.cursor;
    } while (cursor !== 0);
  }

  async disconnect(): Promise<void> {
    await this.store.promises.close();
  }
}

function toText(value: unknown): string {
  if (typeof value === "string") return value;
  throw new TypeError("KeyvTtlstore stores strings, so keyv's serialization must stay enabled");
}
