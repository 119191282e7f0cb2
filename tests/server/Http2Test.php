<?php

namespace Yoke\Tests;

use Yoke\Tests\Http2Client as H2;

/** HTTP/2 by prior knowledge, frame by frame. TlsTest has it by ALPN, and with other people's clients. */
final class Http2Test extends ServerTestCase
{
    private const POST = [':method' => 'POST'];

    public function testARequestReachesPhp(): void
    {
        $server = $this->worker('$_GET && header("Connection: close"); header("Keep-Alive: 5"); echo json_encode([
            $_SERVER["SERVER_PROTOCOL"], $_SERVER["HTTP_HOST"], $_SERVER["REQUEST_URI"], $_SERVER["REQUEST_SCHEME"],
            $_SERVER["HTTP_COOKIE"] ?? null, $_COOKIE, file_get_contents("php://input"),
        ]);');
        $h2 = new H2($server->connect());

        $response = $h2->get('/a?b', [':authority' => 'app.test:81', 'cookie' => ['a=1', 'b=2']]);
        $this->assertSame(['HTTP/2', 'app.test:81', '/a?b', 'http', 'a=1; b=2', ['a' => '1', 'b' => '2'], ''], $response->json());
        $this->assertSame((string) strlen($response->body), $response->header('content-length'));
        $this->assertSame([null, null], [$response->header('connection'), $response->header('keep-alive')]);
        $this->assertEqualsWithDelta(time(), strtotime($response->header('date')), 60);
        $this->assertSame('only.test', $h2->get('/', [':authority' => null, 'host' => 'only.test'])->json()[1]);

        $id = $h2->begin('/', self::POST + ['expect' => '100-continue'], isWhole: false);
        $this->assertSame(100, $h2->readInterim($id)->status);
        $h2->sendBlock(H2::encode(['x-trailer' => '1']), id: $h2->sendData($id, 'no length', isLast: false));
        $this->assertSame('no length', $h2->read($id)->json()[6]);

        $slow = $server->connect();
        array_map($slow->send(...), str_split(H2::PREFACE . H2::frame(H2::SETTINGS, 0, 0)));
        $this->assertSame(H2::SETTINGS, ord($slow->take(9)[3]), 'a preface that comes in pieces');
        $used = $server->connect();
        $used->get();
        $this->assertSame(505, $used->send(H2::PREFACE)->read()->status, 'a preface after a request');
    }

    public function testStreamsAreAnsweredAsTheyBecomeReady(): void
    {
        $server = $this->worker('
            if (isset($_GET["events"])) {
                header("Content-Type: text/event-stream");
                echo "first";
                flush();
                gate(park: true);
            }
            echo "last";
        ');
        $h2 = new H2($server->connect());
        $events = $h2->begin('/?events');
        $this->assertSame('first', $h2->readBody($events, 1));
        $this->assertResponse(200, 'last', $h2->get());
        $server->gate()->open();
        $this->assertResponse(200, 'firstlast', $h2->read($events));
    }

    public function testLargeHeadsAndEarlyHints(): void
    {
        $server = $this->worker('
            header("Link: </a.css>; rel=preload");
            headers_send(103);
            gate();
            foreach (range(1, 100) as $n) { header("X-$n: " . str_repeat("~", 1000)); }
        ');
        $h2 = new H2($server->connect());
        $id = $h2->begin();
        $hint = $h2->readInterim($id);
        $this->assertSame([103, '</a.css>; rel=preload'], [$hint->status, $hint->header('link')]);
        $server->gate()->open();
        $this->assertSame(str_repeat('~', 1000), $h2->read($id)->header('x-100'));
    }

    public function testTheClientsWindowsAreObeyed(): void
    {
        $server = $this->worker('echo substr(str_repeat("0123456", 500_000), 0, $_GET["n"]); note(1);');
        $h2 = new H2($server->connect(), window: 1000);
        $large = $h2->begin('/?n=3000000');
        $server->waitForNotes();
        $this->assertResponse(200, '012', $h2->get('/?n=3'));
        $this->assertSame(1000, strlen($h2->readBody($large, 1000)));
        $h2->allow($large, 3_000_000);
        $this->assertSame(md5(substr(str_repeat('0123456', 500_000), 0, 3_000_000)), md5($h2->read($large)->body));

        // The connection's window is shared, so that a large response does not hold up a later one.
        $h2 = new H2($server->connect(), connectionWindow: false);
        $large = $h2->begin('/?n=3000000');
        $this->assertSame(65535, strlen($h2->readBody($large, 65535)));
        $small = $h2->begin('/?n=3');
        $h2->readBody($small, 0);
        for ($allowed = 65535; $h2->responses[$small]->body === ''; $allowed += 50_000) {
            $h2->allow(0, 50_000);
            $h2->readBody($large, $allowed + 49_997);
            $h2->sync();
        }
        $this->assertLessThan(400_000, $allowed);
    }

    public function testAnUploadGoesOnWhileADownloadIsUnread(): void
    {
        $server = $this->worker('echo md5_file("php://input");', files: ['public/large.bin' => $file = random_bytes(32 << 20)]);
        $h2 = new H2($server->connect());
        $h2->sync();
        $download = $h2->begin('/large.bin');
        Wait::until(fn () => $h2->client->isReadable(), 'the download');
        $upload = $h2->upload($h2->begin('/', self::POST, false), $body = random_bytes(3 << 20));
        $this->assertSame(md5($file), md5($h2->read($download)->body));
        $this->assertResponse(200, md5($body), $h2->read($upload));
    }

    public function testABadRequestCostsOnlyItsStream(): void
    {
        $server = $this->worker('note(1); echo "fine";', env: ['MAX_BODY_SIZE' => 10, 'H2_MAX_HEADER_LIST_BYTES' => '50K']);
        $h2 = new H2($server->connect());
        $answered = [
            'another host' => [400, ['host' => 'other']],
            'bad authority' => [400, [':authority' => '..']],
            'line feed in a value' => [400, ['x-a' => "1\nx-b: 2"]],
            'out of the root' => [404, [':path' => '/../a']],
            'no slash' => [400, [':scheme' => 'other', ':path' => 'a']],
            'expectation' => [417, ['expect' => 'more']],
            'large head' => [431, ['x-a' => str_repeat('a', 52_000)]],
            'many fields' => [431, ['x-a' => array_fill(0, 1001, '')]],
            'CONNECT' => [501, [':method' => 'CONNECT', ':scheme' => null, ':path' => null]],
        ];
        foreach ($answered as $name => [$status, $fields]) {
            $this->assertSame($status, $h2->get('/', $fields)->status, $name);
        }
        $malformed = [['transfer-encoding' => 'chunked'], ['X-Upper' => '1'], ['content-length' => '5'], [':path' => '/a b'], [':authority' => null]];
        foreach ($malformed as $fields) {
            $this->assertSame(H2::PROTOCOL_ERROR, $h2->readReset($h2->begin('/', $fields)), json_encode($fields));
        }
        foreach (['abc', 'abcdef'] as $body) {
            $id = $h2->sendData($h2->begin('/', self::POST + ['content-length' => '5'], isWhole: false), $body);
            $this->assertSame(H2::PROTOCOL_ERROR, $h2->readReset($id));
        }
        $id = $h2->sendData($h2->begin('/', self::POST, isWhole: false), 'eleven byte', isLast: false);
        $this->assertSame([413, H2::NO_ERROR], [$h2->read($id)->status, $h2->readReset($id)]);

        $this->assertResponse(200, 'fine', $h2->get());
        $this->assertCount(1, $server->notes());
    }

    public function testAResponseThatBreaksOffIsReset(): void
    {
        $server = $this->worker('header("Content-Length: 10"); echo "short"; flush(); gate();');
        $h2 = new H2($server->connect());
        $id = $h2->begin();
        $this->assertSame('short', $h2->readBody($id, 5));
        $server->gate()->open();
        $this->assertSame(H2::INTERNAL_ERROR, $h2->readReset($id));
    }

    public function testStreamsResetsAndHeadsAreBounded(): void
    {
        $server = $this->worker('note($_SERVER["REQUEST_URI"]); gate();', env: ['H2_MAX_CONCURRENT_STREAMS' => 2, 'H2_MAX_PENDING_RESET' => 10]);
        $h2 = new H2($server->connect());
        $running = $h2->begin('/running');
        $server->gate()->waitForArrival();
        $queued = $h2->begin('/queued');
        $this->assertSame(H2::REFUSED_STREAM, $h2->readReset($h2->begin('/excess')));
        $h2->cancel($queued);
        $next = $h2->begin('/next');
        $h2->sync();

        // Each goes on until it is stopped. That takes longer where it is slow, since time forgives.
        $causes = [
            'cancelled' => fn (H2 $hasty) => $hasty->cancel($hasty->begin('/hasty')),
            'made to be reset' => fn (H2 $hasty) => $hasty->begin('/hasty', ['content-length' => '1']),
        ];
        foreach ($causes as $name => $cause) {
            $hasty = new H2($server->connect());
            for ($count = 0; $count < 300 && !$hasty->goaways; $count++) {
                $cause($hasty);
                $hasty->client->send(H2::frame(H2::PING, 0, 0, pack('J', $count)));
                $hasty->until(fn () => $hasty->goaways || count($hasty->pings) > $count, 'an answer');
            }
            $this->assertSame(H2::ENHANCE_YOUR_CALM, $hasty->readToClose(), $name);
            $this->assertGreaterThan(10, $count, $name);
        }

        $endless = new H2($server->connect());
        $endless->client->send(H2::frame(H2::HEADERS, 0, 1, H2::head()) . str_repeat(H2::frame(H2::CONTINUATION, 0, 1), 20));
        $this->assertSame(H2::ENHANCE_YOUR_CALM, $endless->readToClose());

        // A field of 3000 bytes enters the table, and each further byte repeats it.
        $inflating = new H2($server->connect());
        $inflating->sendBlock(H2::head() . "\x40" . substr(H2::encode(['x-a' => str_repeat('a', 3000)]), 1) . str_repeat("\xbe", 200));
        $this->assertSame(H2::ENHANCE_YOUR_CALM, $inflating->readToClose());

        $server->gate()->open();
        $this->assertSame([200, 200], [$h2->read($running)->status, $h2->read($next)->status]);
        $this->assertSame(['/running', '/next'], $server->notes());
    }

    public function testEveryWaitHasALimit(): void
    {
        $limits = ['HEADER_TIMEOUT_SECONDS', 'BODY_TIMEOUT_SECONDS', 'SEND_TIMEOUT_SECONDS', 'KEEPALIVE_TIMEOUT_SECONDS'];
        $server = $this->worker('echo "body";', env: array_fill_keys($limits, 1));
        $pinging = $this->worker('gate(park: true);', env: ['H2_KEEPALIVE_INTERVAL_SECS' => 1, 'H2_KEEPALIVE_TIMEOUT_SECS' => 1]);
        ($gone = new H2($pinging->connect()))->begin();
        $silent = new H2($server->connect());
        ($head = new H2($server->connect()))->client->send(H2::frame(H2::HEADERS, 0, 1, H2::head()));
        ($body = new H2($server->connect()))->begin('/', self::POST, isWhole: false);
        ($reader = new H2($server->connect(), window: 1))->begin();
        ($idle = new H2($server->connect()))->get();

        $this->assertSame(H2::NO_ERROR, $silent->readToClose());
        $this->assertSame(H2::ENHANCE_YOUR_CALM, $head->readToClose());
        $this->assertSame(408, $body->read(1)->status);
        $this->assertSame(H2::CANCEL, $reader->readReset(1));
        $this->assertSame(H2::NO_ERROR, $idle->readToClose());
        $this->assertNull($gone->readToClose());
        $this->assertCount(1, $gone->pings);
    }

    public function testADrainSaysGoawayAndAnswersWhatWasOnTheWay(): void
    {
        $server = $this->worker('$_GET && gate(); echo "done";');
        ($idle = new H2($server->connect()))->get();
        $busy = new H2($server->connect());
        $first = $busy->begin('/?wait');
        $server->gate()->waitForArrival();
        $upload = $busy->begin('/', self::POST, isWhole: false);
        $busy->sync();
        $server->signal(SIGTERM);

        $this->assertSame(H2::NO_ERROR, $idle->readToClose());
        $busy->until(fn () => count($busy->goaways) === 2, 'two GOAWAYs');
        $this->assertSame([[(1 << 31) - 1, H2::NO_ERROR], [$upload, H2::NO_ERROR]], $busy->goaways);
        $late = $busy->begin();
        $busy->sendData($upload, 'rest');
        $server->gate()->open();
        $this->assertResponse(200, 'done', $busy->read($first));
        $this->assertResponse(200, 'done', $busy->read($upload));
        $busy->readToClose();
        $this->assertArrayNotHasKey($late, $busy->responses);
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }
}
