import { Readable, Writable } from "node:stream";
import type { NativeStream } from "./native.js";
import type { ItemInfo, SetOptions } from "./types.js";

const CHUNK_SIZE = 256 * 1024;

type Callback = (error?: Error | null) => void;

/** One version of a value, from `start` to `end` inclusive. Destroy it if you stop reading early. */
export class ValueReadStream extends Readable {
  readonly info: ItemInfo;
  readonly #reader: NativeStream;
  readonly #endOffset: number;
  #offset: number;

  /** @internal */
  constructor(reader: NativeStream, start: number, end: number) {
    super({ highWaterMark: CHUNK_SIZE });
    this.info = reader.info;
    this.#reader = reader;
    this.#offset = start;
    this.#endOffset = Math.min(end + 1, reader.info.valueSize);
  }

  override _read(): void {
    const size = Math.min(CHUNK_SIZE, this.#endOffset - this.#offset);
    if (size <= 0) return void this.push(null);
    const chunk = Buffer.allocUnsafe(size);
    this.#reader.async.read(this.#offset, chunk).then(
      () => this.push(chunk),
      (error: Error) => this.destroy(error),
    );
    this.#offset += size;
  }

  override _destroy(error: Error | null, callback: Callback): void {
    this.#reader.release();
    callback(error);
  }
}

/** Sets the key when it finishes. Destroying it earlier discards the value. */
export class ValueWriteStream extends Writable {
  /** Whether it has finished and `when` was met. */
  isApplied = false;
  readonly #writer: NativeStream;
  readonly #options: SetOptions;

  /** @internal */
  constructor(writer: NativeStream, options: SetOptions) {
    super({ highWaterMark: CHUNK_SIZE });
    this.#writer = writer;
    this.#options = options;
  }

  override _write(chunk: Buffer, _encoding: string, callback: Callback): void {
    this.#writer.async.write(chunk).then(() => callback(), callback);
  }

  override _writev(chunks: { chunk: Buffer }[], callback: Callback): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), "buffer", callback);
  }

  override _final(callback: Callback): void {
    this.#writer.async.commit(this.#options).then((isApplied) => {
      this.isApplied = isApplied;
      callback();
    }, callback);
  }

  override _destroy(error: Error | null, callback: Callback): void {
    this.#writer.release();
    callback(error);
  }
}
