// Tests the server with node-redis. The argument is the port.
'use strict';

const assert = require('node:assert/strict');
const { createClient, WatchError } = require('redis');

async function connect() {
  const client = createClient({ url: `redis://127.0.0.1:${process.argv[2]}`, name: 'node' });
  await client.connect();
  return client;
}

async function main() {
  const client = await connect();
  const other = await connect();

  assert.equal(await client.set('key', 'välue', { EX: 1000, NX: true }), 'OK');
  assert.deepEqual(await client.mGet(['key', 'absent']), ['välue', null]);
  assert.ok((await client.ttl('key')) > 0);
  const counts = await Promise.all(Array.from({ length: 2000 }, () => client.incr('count')));
  assert.equal(counts.at(-1), 2000);
  const found = [];
  for await (const keys of client.scanIterator()) found.push(keys);
  assert.deepEqual(found.flat().sort(), ['count', 'key']);

  assert.deepEqual(await client.multi().set('a', '1').get('a').exec(), ['OK', '1']);
  await client.watch('a');
  await other.del('a');
  await assert.rejects(client.multi().set('a', '2').exec(), WatchError);

  await client.configSet('notify-keyspace-events', 'Ex');
  let onExpired;
  const expired = new Promise((resolve) => (onExpired = resolve));
  await other.subscribe('__keyevent@0__:expired', onExpired);
  await client.pSetEx('brief', 20, 'value');
  assert.equal(await expired, 'brief');

  await Promise.all([client.quit(), other.quit()]);
  console.log('done');
}

main();
