<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Which endings count towards three failures in a row, which clear the count, and which leave it alone. */
final class BreakerTest extends FatalCase
{
    private const FAILED = 'Worker request failed';
    private const RETIRED = 'Worker mode thread retired after consecutive request failures';
    private const LEAVE = 'gate(); while (!connection_aborted()) { echo "."; flush(); usleep(1000); }';

    private function breaker(array $routes, string $boot = '', mixed ...$options): Server
    {
        return $this->routes($routes + ['fatal' => 'fatal();'], $boot, ...$options, env: ['LOG_LEVEL' => 'debug'])
            ->allowLog('PHP: ')->allowLog(self::FAILED)->allowLog(self::RETIRED)->allowLog('Dead workers detected');
    }

    /** Called after one fatal error and the ending in question: sends more until the worker is replaced. */
    private function effect(Server $server, string $life): string
    {
        for ($more = 0; $more < 4 && $server->get('/fatal')->header('X-Life') === $life; $more++);
        return [1 => 'counts', 2 => 'neutral', 3 => 'clears'][$more] ?? "replaced after $more more";
    }

    private static function endings(): array
    {
        $refuse = 'http_response_code(202); for (;;) { try { Fiber::suspend(); } catch (FiberError) {} }';
        return [
            'return' => ['', 200, 'clears'],
            'exit' => ['exit(1);', 200, 'clears'],
            'its own 500' => ['http_response_code(500);', 500, 'clears'],
            'a warning' => ['echo $undefined;', 200, 'clears'],
            'a caught refusal to suspend' => ['try { Fiber::suspend(); } catch (FiberError) {}', 200, 'clears'],
            'fatal' => ['fatal();', 500, 'counts'],
            'fatal in a shutdown function' => ['register_shutdown_function(fatal(...));', 500, 'counts'],
            'fatal in a last destructor' => ['$_GET[] = new OnDestruct(fatal(...));', 500, 'counts'],
            'fatal in a shutdown function\'s destructor' => ['register_shutdown_function("is_object", new OnDestruct(fatal(...)));', 500, 'counts'],
            'fatal in the session write' => [
                'session_set_save_handler(new class extends SessionHandler { function write($id, $data): bool { fatal(); } }, false); session_start();',
                500,
                'counts',
            ],
            'fatal after an early response' => ['oxphp_finish_request(); fatal();', 200, 'counts'],
            'fatal, then an exception' => ['register_shutdown_function(fn () => throw new Exception()); fatal();', 500, 'counts'],
            'endless refusals to suspend' => [$refuse, 202, 'counts'],
            'exception' => ['throw new Exception();', 500, 'neutral'],
            'exception in a shutdown function' => ['register_shutdown_function(fn () => throw new Exception());', 500, 'neutral'],
            'exception in a last destructor' => ['$_GET[] = new OnDestruct(fn () => throw new Exception());', 500, 'neutral'],
            'parse error' => ['eval("(");', 500, 'neutral'],
        ];
    }

    public function testEachEnding(): void
    {
        $endings = self::endings();
        $server = $this->breaker(array_map(fn ($ending) => $ending[0], $endings));
        foreach ($endings as $name => [, $status, $effect]) {
            $server->get('/health');
            $life = $server->get('/fatal')->header('X-Life');
            $this->assertSame([$status, $effect], [$server->get('/' . rawurlencode($name))->status, $this->effect($server, $life)], $name);
        }
    }

    public function testEndlessRecursionCounts(): void
    {
        $this->requirePhpAllocator();
        $server = $this->breaker(['ending' => 'dive();'], 'function dive() { return 1 + dive(); }', ini: ['memory_limit' => '16M', 'opcache.jit' => 'off']);
        $life = $server->get('/fatal')->header('X-Life');
        $this->assertSame([500, 'counts'], [$server->get('/ending')->status, $this->effect($server, $life)]);
        $this->assertSame('out of memory', $server->waitForLog(self::FAILED, count: 2)->fields['cause']);
    }

    public function testExhaustingTheCStackIsNeutralAsAnErrorAndCountsInTheCompiler(): void
    {
        $this->requirePhp('8.3');
        $endings = [
            'neutral' => '$dive = function () use (&$dive) { array_map($dive, [1]); }; $dive();',
            'counts' => 'eval("return \$a" . str_repeat("->b()", 50_000) . ";");',
        ];
        foreach ($endings as $effect => $code) {
            $server = $this->breaker(['ending' => $code], ini: ['fiber.stack_size' => '512K'])->expectLog('Maximum call stack size');
            $life = $server->get('/fatal')->header('X-Life');
            $this->assertSame([500, $effect], [$server->get('/ending')->status, $this->effect($server, $life)]);
        }
    }

    public function testATimeoutIsNeutralUnlessAFatalErrorCameFirst(): void
    {
        $codes = ['sleep(60);', 'register_shutdown_function("sleep", 60);', 'register_shutdown_function("sleep", 60); fatal();'];
        $servers = array_map(fn ($code) => $this->breaker(['ending' => "set_time_limit(1); $code"])->expectLog(self::TIMEOUT), $codes);
        $lives = array_map(fn ($server) => $server->get('/fatal')->header('X-Life'), $servers);
        $clients = array_map(fn ($server) => $server->begin('/ending'), $servers);
        $this->assertSame(
            [[504, 'neutral'], [504, 'neutral'], [500, 'counts']],
            array_map(fn ($server, $life, $client) => [$client->read()->status, $this->effect($server, $life)], $servers, $lives, $clients),
        );
    }

    public static function departures(): array
    {
        return [
            'then the end' => [self::LEAVE, 'clears'],
            'then a fatal error' => [self::LEAVE . 'fatal();', 'counts'],
            'then an exception' => [self::LEAVE . 'throw new Exception();', 'neutral'],
            'from a stream' => ['header("Content-Type: text/event-stream");' . self::LEAVE . 'fatal();', 'neutral'],
        ];
    }

    /** @dataProvider departures */
    #[DataProvider('departures')]
    public function testAClientThatLeaves(string $code, string $effect): void
    {
        $server = $this->breaker(['ending' => $code]);
        $life = $server->get('/fatal')->header('X-Life');
        $client = $server->begin('/ending');
        $server->gate()->waitForArrival();
        $client->reset();
        $server->gate()->open();
        $this->assertSame($effect, $this->effect($server, $life));
    }

    public function testTheThirdFailureRetiresTheWorkerAndCancelsParkedRequestsAtOnce(): void
    {
        $server = $this->breaker(['parked' => 'register_shutdown_function("note", "shutdown"); gate(park: true);']);
        $parked = $server->expectLog('Request cancelled (recycle)', 'WARN', times: 1)->begin('/parked');
        $server->gate()->waitForArrival();
        array_map($server->get(...), ['/fatal', '/fatal', '/fatal']);

        $response = $parked->read();
        $this->assertSame([503, '5', ['shutdown']], [$response->status, $response->header('Retry-After'), $server->notes()]);
        $server->waitForLog('Dead workers detected, respawning', 'WARN');
        $this->assertCount(1, $server->logs(self::RETIRED, 'WARN'));
        $this->assertSame(['error' => 1], $this->recycles($server));
        // A lone fatal error has PHP's message as its one line.
        $this->assertSame(
            ['DEBUG fatal error 1', 'WARN fatal error 2', 'WARN fatal error 3'],
            array_map(fn ($line) => "$line->level {$line->fields['cause']} {$line->fields['consecutive_failures']}", $server->logs(self::FAILED)),
        );
        $this->assertHealthy($server);
    }

    public function testDroppingTheAssertCallbackCountsIfItDiesButNotIfItWritesToAClientThatLeft(): void
    {
        $hold = fn ($code) => "\$held = new OnDestruct(function () { $code }); @assert_options(ASSERT_CALLBACK, fn () => \$held); unset(\$held);";
        $server = $this->breaker([
            'dies' => $hold('fatal();'),
            'writes' => $hold('note("dropped"); echo "late"; flush();') . 'oxphp_stream_flush(); gate();',
            'callback' => 'var_export(@assert_options(ASSERT_CALLBACK));',
        ])->allowLog(self::RECYCLE);
        $life = $this->assertHealthy($server);
        $client = $server->begin('/writes');
        $client->readHead();
        $client->reset();
        $server->waitForMetric('oxphp_active_connections', 0);
        $server->gate()->open();
        $this->assertResponse(200, 'NULL', $server->get('/callback'));
        $this->assertSame([['dropped'], []], [$server->notes(), $server->logs(self::FAILED)]);
        $this->assertSame($life, $this->assertHealthy($server));

        $this->assertSame([500, 500], $this->statuses(array_map($server->get(...), ['/fatal', '/dies'])));
        $this->assertSame(2, $server->waitForLog(self::FAILED, 'WARN')->fields['consecutive_failures']);
    }

    public function testAHandlerThatKeepsSuspendingIsEndedGently(): void
    {
        $server = $this->breaker(['ending' => '
            register_shutdown_function("note", "shutdown"); $witness = new Witness("destructor"); http_response_code(202); echo "so far";
            try { for (;;) { try { Fiber::suspend(); } catch (Throwable) {} } } finally { note("finally"); }']);
        $this->assertResponse(202, 'so far', $server->get('/ending'));
        $this->assertSame(['finally', 'destructor', 'shutdown'], $server->notes());
        $this->assertSame('fiber refused to park', $server->waitForLog(self::FAILED, 'WARN')->fields['cause']);
    }

    public static function stackSizes(): array
    {
        return ['below two pages' => ['1'], 'more than can be mapped' => ['200000000G']];
    }

    /** @dataProvider stackSizes */
    #[DataProvider('stackSizes')]
    public function testAFiberThatWillNotStartCounts(string $size): void
    {
        $server = $this->breaker([], "ini_set('fiber.stack_size', '$size');");
        $this->assertSame([500, 500, 500], $this->statuses(array_map($server->get(...), ['/', '/', '/'])));
        $server->waitForLog(self::RETIRED, 'WARN');
        $this->assertCount(3, $server->logs('cause=fiber would not start', 'WARN'));
    }

    public function testCancellationByShutdownIsNeutralEvenAfterAFatalError(): void
    {
        $server = $this->routes(
            ['fatal' => 'fatal();', 'ending' => 'register_shutdown_function(fn () => gate(park: true)); fatal();'],
            env: ['DRAIN_TIMEOUT_SECONDS' => 0],
        )->allowLog(self::FATAL)->expectLog(self::FAILED, times: 1)->expectLog('Request cancelled (shutdown)')->allowLog('Drain timeout');
        array_map($server->get(...), ['/fatal', '/fatal']);
        $client = $server->begin('/ending');
        $server->gate()->waitForArrival();
        $server->signal(SIGTERM);
        $this->assertSame([503, 0], [$client->read()->status, $server->waitForExit()->exitCode]);
    }
}
