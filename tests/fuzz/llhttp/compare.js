// Wherever Yoke accepts a request, Node's llhttp must refuse it or find the same body and the same last byte.
// Usage: node compare.js FRAMING_PROGRAM FOLDER_OF_REQUESTS...
'use strict';
const { HTTPParser } = require('_http_common');
const { execFileSync } = require('child_process');
const fs = require('fs');

const MUTANTS = 60000;
const PIECES = [
    '\r', '\n', '\r\n', '\r\n\r\n', ' ', '\t', '\v', '\0', '\x85', ':', ';', ',', '=', '"', '\\', '0', '1', '5', 'f', '+', '-', '0x',
    '0\r\n\r\n', 'chunked', 'identity', ', chunked', 'HTTP/1.0', 'ffffffffffffffff', '18446744073709551621',
    'Content-Length: 0\r\n', 'Content-Length: 5\r\n', 'content-length:\t05 \r\n', 'Content_Length: 5\r\n',
    'Transfer-Encoding: chunked\r\n', 'transfer-encoding:CHUNKED\t\r\n', 'Transfer-Encoding: identity\r\n',
    'Connection: upgrade\r\nUpgrade: a\r\n', 'Connection: close\r\n', 'Expect: 100-continue\r\n',
];

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const pick = (list) => list[below(list.length)];

function mutate(text) {
    for (let count = 1 + below(3); count > 0; count--) {
        const anywhere = below(text.length + 1);
        const at = below(2) ? anywhere : text.lastIndexOf('\n', anywhere) + 1;
        text = text.slice(0, at) + pick([pick(PIECES), pick(PIECES), '', String.fromCharCode(below(256))]) +
            text.slice(at + pick([0, 0, 1, 2]));
    }
    return text;
}

// Returns the body in hex, null for a refusal, or where else llhttp has the request end.
function askLlhttp(request) {
    const parser = new HTTPParser();
    let body = '';
    let ends = 0;
    parser.initialize(HTTPParser.REQUEST, {}, 1 << 20);
    parser[HTTPParser.kOnHeadersComplete] = () => 0;
    parser[HTTPParser.kOnBody] = (bytes) => void (body += bytes.toString('hex'));
    parser[HTTPParser.kOnMessageComplete] = () => void ends++;
    let refuses = parser.execute(request.subarray(0, -1)) instanceof Error;
    const endsSooner = ends > 0;
    refuses ||= !endsSooner && parser.execute(request.subarray(-1)) instanceof Error;
    parser.close();
    return endsSooner ? 'ends sooner' : ends === 1 ? body : refuses ? null : 'ends later';
}

const [program, ...folders] = process.argv.slice(2);
const read = (folder) => fs.readdirSync(folder).sort().map((name) => fs.readFileSync(`${folder}/${name}`, 'latin1'));
const seeds = read(folders[0]);
const texts = [...folders.flatMap(read), ...Array.from({ length: MUTANTS }, () => mutate(pick(seeds)))];
const inputs = texts.map((text) => Buffer.from(`${text}GET /next HTTP/1.1\r\nHost: a\r\n\r\n`, 'latin1'));
const hex = inputs.map((input) => `${input.toString('hex')}\n`).join('');
const ours = execFileSync(program, { input: hex, encoding: 'latin1', maxBuffer: Infinity }).split('\n');

const counts = { same: 0, 'refused by Yoke': 0, 'refused by llhttp alone': 0, different: 0 };
inputs.forEach((input, index) => {
    const [length, body] = ours[index].split(' ');
    const request = input.subarray(0, Number(length));
    const theirs = length === '-' ? null : askLlhttp(request);
    const verdict = length === '-' ? 'refused by Yoke' : theirs === null ? 'refused by llhttp alone' : theirs === body ? 'same' : 'different';
    if (++counts[verdict] <= 10 && verdict === 'different') {
        console.log(`${JSON.stringify(request.toString('latin1'))}\n  Yoke's body: ${body}\n  llhttp: ${theirs}`);
    }
});
console.log(`llhttp ${process.versions.llhttp}: ${Object.entries(counts).map((pair) => pair.join(' ')).join(', ')}`);
process.exitCode = counts.different > 0 || counts.same < MUTANTS / 20 ? 1 : 0;
