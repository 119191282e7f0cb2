<?php

namespace Yoke\Tests;

/** When a worker decides to leave. What the pool does then is in PoolTest, and failures in a row in BreakerTest. */
final class RecycleTest extends FatalCase
{
    private const ROUTES = [
        'leak' => '$kept[] = megabytes((int) $_GET["mib"]);',
        'garbage' => '$cycle = new stdClass(); $cycle->self = $cycle; $cycle->text = megabytes((int) $_GET["mib"]);',
        'sort' => '$list = [megabytes((int) $_GET["mib"]), ""]; usort($list, fn () => fatal());',
        'magic' => '$held = new class { public $text; function __get($name) { fatal(); } }; $held->text = megabytes(5); $held->other;',
        'cycle' => '$cycle = new stdClass(); $cycle->self = $cycle; $cycle->text = megabytes(5); array_map(fn () => fatal(), [1]);',
        'park' => 'for (note("parked"); !$kept; oxphp_usleep(50_000));',
        'cache' => '$kept[] = megabytes((int) $_GET["mib"]); fatal();',
    ];
    private const GROWTH = 'inside an internal function left more than 4 MiB';

    private function leaky(string $boot = '', mixed ...$options): Server
    {
        $this->requirePhpAllocator();
        return $this->routes(self::ROUTES, "\$kept = []; $boot", ...$options)->allowLog(self::FATAL);
    }

    /** Whether the worker that answers the target is gone by the next request. */
    private function recyclesAfter(Server $server, string $target): bool
    {
        return $server->get($target)->header('X-Life') !== $this->assertHealthy($server);
    }

    public function testOnlyMemoryThatIsReallyHeldPassesTheLimit(): void
    {
        $server = $this->leaky(env: ['WORKER_MAX_MEMORY_MIB' => 8]);
        $this->assertFalse($this->recyclesAfter($server, '/garbage?mib=20'));
        $this->assertFalse($this->recyclesAfter($server, '/leak?mib=6'));
        $this->assertTrue($this->recyclesAfter($server, '/leak?mib=2'));
    }

    public function testByDefaultTheLimitIsFourFifthsOfMemoryLimit(): void
    {
        $server = $this->leaky(ini: ['memory_limit' => '40M']);
        $this->assertFalse($this->recyclesAfter($server, '/leak?mib=30'));
        $this->assertTrue($this->recyclesAfter($server, '/leak?mib=2'));
        $fields = $server->waitForLog('Worker mode thread recycled', 'INFO')->fields;
        $this->assertSame(['max_memory', 32 << 20], [$fields['reason'], $fields['max_memory_bytes']]);
    }

    public function testTheDefaultSparesALargeBootstrapAndCanBeTurnedOff(): void
    {
        $ini = ['memory_limit' => '40M'];
        $this->assertFalse($this->recyclesAfter($this->leaky('$large = megabytes(33);', ini: $ini), '/leak?mib=1'));
        $this->assertFalse($this->recyclesAfter($this->leaky(ini: $ini, env: ['WORKER_MAX_MEMORY_MIB' => 0]), '/leak?mib=34'));
        $this->assertFalse($this->recyclesAfter($this->leaky(ini: ['memory_limit' => -1]), '/leak?mib=34'));
    }

    public function testParkedRequestsOutliveAMemoryRecycle(): void
    {
        $server = $this->leaky(env: ['WORKER_MAX_MEMORY_MIB' => 8]);
        $neighbour = $this->parkNeighbour($server);
        $this->assertTrue($this->recyclesAfter($server, '/leak?mib=9'));
        $this->assertSame(self::HEALTHY, $this->releaseNeighbour($server, $neighbour)->json());
    }

    public function testGrowthAfterAnAbortInABuiltInRecyclesPastFourMebibytes(): void
    {
        $server = $this->leaky(env: ['WORKER_MAX_MEMORY_MIB' => 0])->expectLog(self::GROWTH, 'WARN', times: 1);
        $this->assertFalse($this->recyclesAfter($server, '/sort?mib=5'), 'the first busy stretch');
        $this->assertFalse($this->recyclesAfter($server, '/sort?mib=3'), 'a small leak');
        $this->assertFalse($this->recyclesAfter($server, '/sort?mib=3'), 'small leaks do not add up');
        $this->assertFalse($this->recyclesAfter($server, '/cache?mib=5'), 'no built-in');
        $this->assertTrue($this->recyclesAfter($server, '/sort?mib=5'));
        $this->assertSame('scheduled', $server->waitForLog('Worker mode thread recycled', 'INFO')->fields['reason']);
        $this->assertSame(['scheduled' => 1], $this->recycles($server));
    }

    public function testWhatPhpHoldsForAMagicMethodIsJudgedLikeABuiltInsMemory(): void
    {
        $server = $this->leaky()->expectLog(self::GROWTH, 'WARN', times: 1);
        $this->assertHealthy($server);
        $this->assertTrue($this->recyclesAfter($server, '/magic'));
    }

    public function testGrowthIsJudgedWhenNothingIsInFlightWhateverCausedIt(): void
    {
        foreach (['leak' => true, 'garbage' => false] as $route => $recycles) {
            $server = $this->leaky()->expectLog(self::GROWTH, 'WARN', times: (int) $recycles);
            $life = $this->assertHealthy($server);
            $neighbour = $this->parkNeighbour($server);
            $server->get('/sort?mib=0');
            $server->get("/$route?mib=5");
            $this->assertSame($life, $server->get('/leak?mib=0')->header('X-Life'));
            $this->assertSame(200, $this->releaseNeighbour($server, $neighbour)->status);
            $this->assertSame($recycles, $life !== $this->assertHealthy($server));
        }
    }

    public function testNeitherTheStacksOfNewFibersNorTheDeadRequestsCyclesAreGrowth(): void
    {
        $server = $this->leaky();
        $life = $this->assertHealthy($server);
        $crowd = array_map($server->begin(...), array_fill(0, 400, '/park'));
        $server->waitForNotes(400);
        $server->get('/sort?mib=0');
        $server->get('/leak?mib=0');
        $this->assertSame([200], array_unique($this->statuses(array_map(fn ($client) => $client->read(), $crowd))));
        $this->assertSame($life, $this->assertHealthy($server));
        $this->assertFalse($this->recyclesAfter($server, '/cycle'));
    }

    public function testNothingIsJudgedDuringAShutdown(): void
    {
        $this->requirePhpAllocator();
        $endings = [
            '$list = [megabytes(5), ""]; usort($list, fn () => fatal());',
            'register_shutdown_function(function () use (&$kept) { ini_set("memory_limit", "64M"); $kept = megabytes(20); }); megabytes(20);',
        ];
        foreach ($endings as $code) {
            // A stream ends only once the worker knows of the shutdown.
            $routes = ['late' => "gate(park: true); $code", 'stream' => 'oxphp_stream_flush(); oxphp_sleep(600);'];
            $server = $this->routes($routes, '$kept = null;', ini: ['memory_limit' => '16M'])->allowLog('PHP: ');
            $this->assertHealthy($server);
            [$late, $stream] = [$server->begin('/late'), $server->begin('/stream')];
            $stream->readHead();
            $server->gate()->waitForArrival();
            $server->signal(SIGTERM);
            $stream->read();
            $server->gate()->open();
            $this->assertSame([500, []], [$late->read()->status, $server->waitForExit()->logs('~recycl~i')]);
        }
    }

    public function testATimeoutInABuiltInLeaksNothingAndOneJustAfterItIsJudged(): void
    {
        $this->requirePhpAllocator();
        $servers = array_map(fn ($code) => $this->routes(['slow' => $code], '$kept = [];')->expectLog(self::TIMEOUT), [
            '$list = [megabytes(8), ""]; usort($list, fn () => spin());',
            // Opening a pipe that has no writer yet is a wait that nothing interrupts.
            '$kept[] = megabytes(8); exec("mkfifo pipe"); set_time_limit(1);
                $writer = popen("sleep 1.3; : >pipe", "r"); $done = fopen("pipe", "r");',
        ]);
        $lives = array_map($this->assertHealthy(...), $servers);
        $clients = array_map(fn ($server) => $server->begin('/slow'), $servers);
        $this->assertSame([504, 504], array_map(fn ($client) => $client->read()->status, $clients));
        $this->assertLessThan(2 << 20, (int) $servers[0]->get('/memory')->body);
        $this->assertSame($lives[0], $this->assertHealthy($servers[0]));
        $this->assertNotSame($lives[1], $this->assertHealthy($servers[1]->expectLog(self::GROWTH, 'WARN')));
    }

    public function testMaxRequestsIsExactForOneWorkerAndStaggeredForSeveral(): void
    {
        $server = $this->routes([], env: ['WORKER_MAX_REQUESTS' => 3]);
        $lives = array_map(fn () => $server->get()->header('X-Life'), range(1, 7));
        $this->assertSame([3, 3, 1], array_values(array_count_values($lives)));
        $server->waitForMetric('oxphp_worker_recycles_by_reason_total', 2, ['reason' => 'scheduled']);

        // Each worker in turn is held at a gate, so that the other takes every request.
        $server = $this->routes(
            ['hold' => 'gate($_GET["gate"] . oxphp_worker_id());'],
            after: 'note([oxphp_worker_id(), OxPHP\Server\Worker::current()->requestCount()]);',
            env: ['WORKER_MAX_REQUESTS' => 40, 'PHP_WORKERS' => 2],
        );
        foreach ([0 => 'first', 1 => 'second'] as $id => $gate) {
            $held = [$server->begin("/hold?gate=$gate"), $server->begin("/hold?gate=$gate")];
            $gates = [$server->gate("{$gate}0")->waitForArrival(), $server->gate("{$gate}1")->waitForArrival()];
            $gates[$id]->open();
            $this->waitUntil(fn () => $server->get() && isset(array_column($server->notes(), 1, 0)[$id]));
            $gates[1 - $id]->open();
            array_map(fn ($client) => $client->read(), $held);
        }
        $this->assertEquals([0 => 40, 1 => 38], array_column($server->notes(), 1, 0));
    }

    public function testAnExitScheduledByAParkedRequestWaitsForItAndOneInTheBootstrapForTheFirstRequest(): void
    {
        $exit = 'OxPHP\Server\Worker::current()->scheduleExit();';
        $server = $this->routes(['exit' => "$exit gate(park: true); echo 'whole';"]);
        $life = $this->assertHealthy($server);
        $client = $server->begin('/exit');
        $server->gate()->waitForArrival()->open();
        $this->assertResponse(200, 'whole', $client->read());
        $this->assertNotSame($life, $this->assertHealthy($server));

        $this->assertTrue($this->recyclesAfter($this->routes([], $exit), '/'));
    }

    public function testAnIdleWorkerCollectsCyclesOutsideAnyRequest(): void
    {
        $server = $this->routes(['garbage' => '$cycle = new OnDestruct(fn () => note($_GET)); $cycle->self = $cycle;']);
        $server->get('/garbage?secret');
        $this->assertSame([[]], $server->waitForNotes());
    }
}
