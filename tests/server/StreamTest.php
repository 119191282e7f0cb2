<?php

namespace Yoke\Tests;

/** Output that leaves before the request ends, and clients that are slow or gone. */
final class StreamTest extends ServerTestCase
{
    private const EVENTS = 'header("Content-Type: text/event-stream");';

    /** Ways to begin a response and to push a piece of it, chosen by `?case=`. */
    private const CASES = [
        'events' => [self::EVENTS, 'flush();'],
        'flush' => ['', 'flush();'],
        'implicit' => ['ob_implicit_flush();', ''],
        'stream' => ['ob_start(); ob_start();', 'oxphp_stream_flush();'],
    ];

    public function testEachPieceArrivesWhenItIsFlushed(): void
    {
        $server = $this->cases(self::CASES, 'echo "one"; PUSH gate($_GET["case"]); echo "two"; PUSH echo "three";');
        foreach (array_keys(self::CASES) as $case) {
            $client = $server->begin("/?case=$case");
            $this->assertSame('one', $client->readUntil('one'), $case);
            $server->gate($case)->open();
            $response = $client->read();
            $this->assertResponse(200, 'onetwothree', $response);
            $this->assertSame('chunked', $response->header('Transfer-Encoding'));
        }
    }

    public function testFlushEmptiesTheBufferOfPhpIniButNotTheScriptsOwn(): void
    {
        $server = $this->worker(
            'echo "one"; flush(); ob_start(); echo "secret"; flush(); gate(); ob_end_clean(); echo "two", ob_get_level();',
            ini: ['output_buffering' => 4096],
        );
        $client = $server->begin();
        $this->assertSame('one', $client->readUntil('one'));
        $server->gate()->open();
        $this->assertSame('onetwo1', $client->read()->body);
    }

    public function testABareFlushCommitsTheHeadersAfterTheHeaderCallback(): void
    {
        $server = $this->worker('
            header_register_callback(fn () => header("X-Late: yes"));
            http_response_code(202);
            $before = headers_sent();
            flush();
            gate();
            echo json_encode([$before, headers_sent()]);');
        $client = $server->begin();
        $head = $client->readHead();
        $this->assertSame([202, 'yes'], [$head->status, $head->header('X-Late')]);
        $server->gate()->open();
        $this->assertSame([false, true], $client->read()->json());
    }

    public function testWhatMakesAStream(): void
    {
        $cases = [
            'nothing' => ['', false],
            'flush' => ['flush();', false],
            'start' => ['oxphp_stream_start() && oxphp_stream_start() || exit;', true],
            'push' => ['oxphp_stream_flush() || exit;', true],
            'type' => [self::EVENTS, true],
            'sent' => [self::EVENTS . 'flush();', true],
            'spelling' => ['header("content-type:Text/Event-Stream; charset=utf-8");', true],
            'second' => ['header("Content-Type: text/plain");' . self::EVENTS, true],
        ];
        $server = $this->cases(array_map(fn ($case) => [$case[0], ''], $cases), 'echo json_encode(oxphp_is_streaming());');
        foreach ([...array_keys($cases), 'nothing'] as $case) {
            $this->assertSame($cases[$case][1], $server->get("/?case=$case")->json(), $case);
        }
    }

    public function testAStreamThatIsNeverFlushedIsAnOrdinaryResponse(): void
    {
        $server = $this->worker('oxphp_stream_start(); header("X-After: yes"); echo "all"; $_GET && throw new Exception("early");');
        $response = $server->get();
        $this->assertSame(['3', 'yes'], [$response->header('Content-Length'), $response->header('X-After')]);
        $this->assertSame(500, $server->expectLog('early')->get('/?fails')->status);
    }

    public function testOverlappingStreamsKeepTheirOwnOutput(): void
    {
        $server = $this->worker('
            ob_start(fn ($text) => strtoupper($text));
            for ($i = 0; $i < 20; $i++) { echo $_GET["name"], $i; oxphp_usleep(100); oxphp_stream_flush(); }');
        foreach ($server->getAll(['A' => '/?name=a', 'B' => '/?name=b', 'C' => '/?name=c']) as $name => $response) {
            $this->assertSame($name . implode($name, range(0, 19)), $response->body);
        }
    }

    public function testHeadAndHttp10(): void
    {
        $server = $this->worker('echo "one"; flush(); echo "two"; oxphp_stream_flush(); note("done");');
        $client = $server->connect();
        $this->assertResponse(200, '', $client->request('HEAD'));
        $this->assertResponse(200, 'onetwo', $client->get());
        $old = $server->raw("GET / HTTP/1.0\r\n\r\n");
        $this->assertSame(['onetwo', null], [$old->body, $old->header('Transfer-Encoding')]);
        $this->assertCount(3, $server->waitForNotes(3));
    }

    public function testADepartingClientEndsOnlyStreamsAndRequestsWithoutATimeLimit(): void
    {
        $ended = [['destructor'], ['shutdown', 1, null]];
        $carriedOn = [['noticed'], ['finally'], ...$ended];
        $cases = [
            'events' => [self::EVENTS, 'flush();', $ended],
            'stream' => ['', 'oxphp_stream_flush();', $ended],
            'unlimited' => ['set_time_limit(0);', 'flush();', $ended],
            'unflushed' => ['set_time_limit(0); flush();', 'echo str_repeat(".", 100000);', $ended],
            'ordinary' => ['', 'flush();', $carriedOn],
            'ignoring' => ['ignore_user_abort(true);' . self::EVENTS, 'flush();', $carriedOn],
            'both' => ['ignore_user_abort(true); set_time_limit(0);', 'flush();', $carriedOn],
            'again' => [self::EVENTS, 'flush();', $ended],
        ];
        // echo alone only notices the departure, so that case goes on until it overflows.
        $server = $this->departures($cases, '$_GET["case"] === "unflushed" || !connection_aborted()');
        foreach ($cases as $case => [, , $notes]) {
            $this->assertSame($notes, $this->depart($server, $case, count($notes)), $case);
        }
    }

    public function testTheBootstrapCanIgnoreDeparturesForAll(): void
    {
        $server = $this->departures(['events' => [self::EVENTS, 'flush();']], '!connection_aborted()', 'ignore_user_abort(true);');
        $this->assertSame(['noticed'], $this->depart($server, 'events', 4)[0]);
        $this->assertSame(['noticed'], $this->depart($server, 'events', 4)[0]);
    }

    public function testASlowClientDoesNotOccupyTheWorker(): void
    {
        $server = $this->worker('echo $_GET ? str_repeat("x", 24 << 20) : "quick";');
        $slow = $server->begin('/?large');
        $slow->readHead();
        $this->assertResponse(200, 'quick', $server->get());
        $this->assertSame(24 << 20, strlen($slow->read()->body));
    }

    public function testPastTheSpoolLimitParkedRequestsRunButNoNewOneIsAdmitted(): void
    {
        $server = $this->pushedBack('
            if ($_GET["name"] === "parked") { gate(park: true); }
            for ($i = 0; $_GET["name"] === "slow" && $i < 512; $i++) { echo str_repeat(chr($i % 256), 1 << 16); flush(); }
            note($_GET["name"]);');
        $parked = $server->begin('/?name=parked');
        $server->gate()->waitForArrival();
        $slow = $server->begin('/?name=slow');
        $slow->readHead();
        $new = $server->begin('/?name=new');
        $server->waitForMetric('oxphp_queue_depth', 1);
        $server->gate()->open();
        $parked->read();
        $this->assertSame(['parked'], $server->notes());

        $expected = implode(array_map(fn ($i) => str_repeat(chr($i % 256), 1 << 16), range(0, 511)));
        $this->assertSame(md5($expected), md5($slow->read()->body));
        $new->read();
        $this->assertSame(['parked', 'slow', 'new'], $server->notes());
    }

    public function testTheWaitForASlowClientEndsAtTheDeadlineOrWhenItLeaves(): void
    {
        $server = $this->pushedBack('
            if (!$_GET) { exit("next"); }
            set_time_limit($_GET["limit"]);
            register_shutdown_function(function () { echo str_repeat("y", 1 << 20); note(connection_status()); });
            for (;;) { echo str_repeat("x", 1 << 16); oxphp_stream_flush(); }');
        $server->expectLog('Request cancelled (timeout)');
        $leaving = $server->begin('/?limit=0');
        $leaving->readHead();
        $leaving->close();
        $this->assertSame([CONNECTION_ABORTED], $server->waitForNotes());

        $stalled = $server->begin('/?limit=1');
        $this->assertSame([CONNECTION_ABORTED, CONNECTION_TIMEOUT], $server->waitForNotes(2));
        $this->assertResponse(200, 'next', $server->get());
        $this->expectException(ConnectionClosed::class);
        $stalled->read();
    }

    public function testResponsesOfEverySizeAroundTheSlotArriveWhole(): void
    {
        $server = $this->worker('
            mt_srand($size = (int) $_GET["size"]);
            for ($left = $size; $left > 0; $left -= $length) {
                echo $piece = random_bytes($length = min($left, mt_rand(1, 200000)));
                hash_update($hash ??= hash_init("md5"), $piece);
                mt_rand(0, 3) || flush();
            }
            echo hash_final($hash);');
        $client = $server->connect();
        foreach ([1, 65536, ...range(261000, 262400, 100), 1 << 20, 9_000_001] as $size) {
            $body = $client->get("/?size=$size")->body;
            $this->assertSame([$size + 32, md5(substr($body, 0, $size))], [strlen($body), substr($body, $size)]);
        }
    }

    public function testLargeHeadersPassAndOversizedOnesGive500(): void
    {
        $server = $this->worker('
            for ($i = 0; $i < $_GET["count"]; $i++) { header("X-$i: " . str_repeat("v", 1000)); }
            echo "body";
            isset($_GET["flush"]) && flush();');
        $server->expectLog('The response headers are too large', 'ERROR', 2);
        $this->assertSame(500, $server->get('/?count=300')->status);
        $this->assertSame(500, $server->get('/?count=300&flush')->status);
        $response = $server->get('/?count=200');
        $this->assertResponse(200, 'body', $response);
        $this->assertSame(str_repeat('v', 1000), $response->header('X-199'));
    }

    /** Serves `code` once for each [beginning, push], with PUSH standing for the push. */
    private function cases(array $cases, string $code, string $boot = ''): Server
    {
        $handler = '';
        foreach ($cases as $name => [$beginning, $push]) {
            $handler .= "if (\$_GET['case'] === '$name') { $beginning " . str_replace('PUSH', $push, $code) . " }\n";
        }
        return $this->worker($handler, $boot, ini: ['max_execution_time' => 30]);
    }

    private function departures(array $cases, string $condition, string $boot = ''): Server
    {
        return $this->cases($cases, '
            $local = new class { function __destruct() { note(["destructor"]); } };
            register_shutdown_function(function () {
                echo "unheard";
                flush();
                note(["shutdown", connection_aborted(), error_get_last()]);
            });
            try {
                while (' . $condition . ') { echo "."; PUSH usleep(1000); }
                note(["noticed"]);
            } finally {
                note(["finally"]);
            }', $boot);
    }

    private function depart(Server $server, string $case, int $noteCount): array
    {
        $server->folder->write('notes', '');
        $client = $server->begin("/?case=$case");
        $client->readUntil('.');
        $client->close();
        return $server->waitForNotes($noteCount);
    }

    private function pushedBack(string $handler): Server
    {
        return $this->worker($handler, env: ['RESPONSE_BUFFER_BYTES' => '64K', 'RESPONSE_SPOOL_MAX_BYTES' => '64K'])
            ->expectLog('PHP waits for the client', 'WARN');
    }
}
