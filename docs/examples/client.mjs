// SALLYPORT_SOCKET=PATH SALLYPORT_KEY=FILE node client.mjs COMMAND [ARG...]
import { createHash, createPrivateKey, randomUUID, sign } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

const socket = connect(process.env.SALLYPORT_SOCKET);
const lines = createInterface({ input: socket })[Symbol.asyncIterator]();
async function call(method, params) {
  socket.write(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }) + '\n');
  const { result, error } = JSON.parse((await lines.next()).value);
  if (error) throw new Error(`${error.data.reason}: ${error.message}`);
  return result;
}

const key = createPrivateKey(readFileSync(process.env.SALLYPORT_KEY));
const keyid = createHash('sha256').update(key.export({ format: 'jwk' }).x, 'base64url').digest('hex');
const { audience } = await call('hello');
const now = Math.floor(Date.now() / 1000);
const header = { version: 1, key: keyid, audience, nonce: randomUUID(), issued_at: now, expires_at: now + 60 };
const payload = Buffer.from(JSON.stringify({ ...header, task: { argv: process.argv.slice(2) } }));
const payloadType = 'application/vnd.sallyport.request+json';
const signed = Buffer.from(`DSSEv1 ${payloadType.length} ${payloadType} ${payload.length} ${payload}`);
const signatures = [{ keyid, sig: sign(null, signed, key).toString('base64') }];

const result = await call('run', { payloadType, payload: payload.toString('base64'), signatures });
for (const stream of ['stdout', 'stderr']) process[stream].write(Buffer.from(result[stream], 'base64'));
if (result.outcome !== 'exited') console.error(result.outcome);
process.exitCode = result.exit_code ?? 125;
socket.end();
