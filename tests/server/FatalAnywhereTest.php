<?php

namespace Yoke\Tests;

/** Ends fixtures/fatal/workload.php at many different instructions. */
final class FatalAnywhereTest extends FatalCase
{
    private const SEED = 20240607;
    private const PAYLOAD_BYTES = 200_000;
    /** Below these calls PHP holds references that no frame shows. Such leaks are left to the check of growth. */
    private const HELD_IN_C = '/__toString|offset|getIterator|inner_generator|__construct with workload/';

    private function workload(array $routes, mixed ...$options): Server
    {
        // The lasting payload shows a reference released twice, and the request's own one that is never released.
        return $this->routes(
            $routes + ['whole' => 'Steps::$left = -1; echo workload($lasting), " ", md5($lasting), " ", ~Steps::$left;'],
            'require "workload.php"; $lasting = str_repeat("l", ' . self::PAYLOAD_BYTES . ');',
            ...$options,
        );
    }

    public function testAFatalErrorAtEveryStep(): void
    {
        $server = $this->workload([
            'own' => 'Steps::$left = $_GET["step"]; workload(strrev($lasting));',
            'lasting' => 'Steps::$left = $_GET["step"]; workload($lasting);',
        ])->expectLog(self::FATAL, 'ERROR')->allowLog('Worker request failed');
        $client = $server->connect();
        $whole = $client->get('/whole');
        $steps = (int) explode(' ', $whole->body)[2];
        $this->assertGreaterThan(60, $steps);

        $leaks = [];
        for ($step = 1; $step <= $steps; $step++) {
            $before = (int) $client->get('/memory')->body;
            $own = $client->get("/own?step=$step");
            $this->assertSame([500, 500], [$own->status, $client->get("/lasting?step=$step")->status]);
            if (!preg_match(self::HELD_IN_C, $own->header('X-Stack'))) {
                $leaks["$step {$own->header('X-Stack')}"] = (int) $client->get('/memory')->body - $before;
            }
            $this->assertResponse(200, $whole->body, $client->get('/whole'));
        }
        $this->assertSame($whole->header('X-Life'), $this->assertHealthy($server));
        $this->assertGreaterThan(40, count($leaks));
        $this->assertSame([], array_filter($leaks, fn ($bytes) => $bytes >= self::PAYLOAD_BYTES));
    }

    public function testRunningOutOfMemoryAtRandomAllocations(): void
    {
        $this->requirePhpAllocator();
        mt_srand(self::SEED);
        $server = $this->workload([
            'fill' => 'for ($kept = [], $n = $_GET["ballast"]; $n > 0; $n--) { $kept[] = str_repeat("b", 2000 + $n); }
                for (;;) { $kept = [$kept]; workload("small", $kept); }',
        ], ini: ['memory_limit' => '4M']);
        $client = $this->expectOutOfMemory($server)->allowLog(self::RECYCLE)->connect();
        $whole = $client->get('/whole')->body;
        for ($round = 0; $round < 40; $round++) {
            $this->assertSame(500, $client->get('/fill?ballast=' . mt_rand(500, 900))->status);
            $this->assertResponse(200, $whole, $client->get('/whole'));
        }
        $this->assertHealthy($server);
    }

    /** The requests park until just before their deadlines, and the test interrupts far more often than yoke would. */
    public function testATimeoutAtRandomInstructions(): void
    {
        mt_srand(self::SEED);
        $server = $this->workload([
            'thread' => 'echo basename(readlink("/proc/thread-self"));',
            'run' => 'register_shutdown_function(fn () => note(basename(error_get_last()["file"]) . ":" . error_get_last()["line"]));
                oxphp_usleep($_GET["delay"]); set_time_limit(1); oxphp_usleep(997_000);
                for ($payload = substr($lasting, 0, 50);;) { workload($payload); }',
        ])->expectLog(self::TIMEOUT, 'ERROR', times: 250);
        $whole = $server->get('/whole');
        $thread = (int) $server->get('/thread')->body;

        $clients = array_map(fn ($n) => $server->begin('/run?delay=' . ($n * 5000 + mt_rand(0, 999))), range(1, 250));
        foreach ($clients as $client) {
            for ($end = time() + Wait::limit(); !$client->isReadable() && time() < $end; usleep(mt_rand(100, 400))) {
                posix_kill($thread, SIGURG);
            }
            $this->assertSame(504, $client->read()->status);
        }
        $this->assertGreaterThan(3, count(array_unique(preg_grep('/^workload/', $server->notes()))));
        $this->assertResponse(200, $whole->body, $server->get('/whole'));
        $this->assertSame($whole->header('X-Life'), $this->assertHealthy($server));
    }
}
