<?php

namespace Yoke\Tests;

/** The ways to await, and how tasks fail, are cancelled and are kept apart. */
final class TaskAwaitTest extends TaskCase
{
    private const TASKS = <<<'PHP'
        function gives($value) { return oxphp_async(fn () => $value); }
        function throws($message) { return oxphp_async(fn () => throw new LogicException($message)); }
        function gated($value) { return oxphp_async(function () use ($value) { gate(park: true); return $value; }); }
        function open_gate() { touch(__DIR__ . '/gates/gate.open'); }
        PHP;

    public function testAnAwaitParksTheRequestAndTasksRunSideBySide(): void
    {
        $server = $this->pool(<<<'PHP'
            $blocking = function ($n) { gate(); return $n; };
            return isset($_GET['other']) ? 'served' : array_values(oxphp_async_await_all([oxphp_async($blocking, 1), oxphp_async($blocking, 2)]));
            PHP, env: ['ASYNC_WORKERS' => 2] + self::HELPERS);
        $pending = $server->begin();
        $server->gate()->waitForArrival(2);
        $this->assertSame('served', $server->get('/?other')->json());
        $this->assertSame(2, $server->metric('oxphp_async_tasks_in_flight'));
        $server->gate()->open();
        $this->assertSame([1, 2], $pending->read()->json());
    }

    public function testALargeTaskRunsWhileItsRequestIsBusy(): void
    {
        $server = $this->pool(<<<'PHP'
            $id = oxphp_async(function ($text) { note(strlen($text)); return $text; }, str_repeat('x', 1 << 20));
            gate();
            return strlen(oxphp_async_await($id));
            PHP, env: self::HELPERS);
        $pending = $server->begin();
        $this->assertSame([1 << 20], $server->waitForNotes());
        $this->waitUntilNoTaskIsLeft($server);
        $server->gate()->open();
        $this->assertSame(1 << 20, $pending->read()->json());
    }

    public function testAllKeepsTheOrderGivenAndAFailureCancelsTheRest(): void
    {
        $this->assertAllMatch([
            [2 => 'b', 1 => 'a'],
            [],
            'AsyncException: Async task failed: ?LogicException? broken',
            'AsyncException: oxphp_async_await(): unknown or already-awaited promise id 4',
            'TimeoutException: oxphp_async_await_all(): promise 5 timed out',
            'AsyncException: oxphp_async_await(): unknown or already-awaited promise id 1',
        ], $this->answer(<<<'PHP'
            [$a, $b] = [gives('a'), gives('b')];
            return [
                oxphp_async_await_all([$b, 'skipped', $a]),
                oxphp_async_await_all([]),
                attempt(fn () => oxphp_async_await_all([throws('broken'), gated(1)])),
                attempt(fn () => oxphp_async_await(4)),
                attempt(fn () => oxphp_async_await_all([gated(1)], 0.01)),
                attempt(fn () => oxphp_async_await($a)),
            ];
            PHP, self::TASKS, env: self::HELPERS));
    }

    public function testRaceGivesTheFirstToEndAndLeavesTheOthers(): void
    {
        $this->assertAllMatch([
            ['id' => 2, 'value' => 'fast'],
            '*?LogicException? first',
            ['id' => 4, 'value' => 'earlier'],
            'TimeoutException: oxphp_async_await_race(): all promises timed out',
            '*unknown or already-awaited promise id 7',
            'AsyncException: oxphp_async_await_race(): promise_ids array must not be empty',
            'slow',
        ], $this->answer(<<<'PHP'
            $slow = gated('slow');
            $results = [oxphp_async_await_race([$slow, gives('fast')]), attempt(fn () => oxphp_async_await_race([$slow, throws('first')]))];
            [$earlier, $later] = [gives('earlier'), gives('later')];
            task(fn () => null);
            return [
                ...$results,
                oxphp_async_await_race([$later, $earlier]),
                attempt(fn () => oxphp_async_await_race([gated(1), gated(2)], 0.01)),
                attempt(fn () => oxphp_async_await_race([$slow, 7])),
                attempt(fn () => oxphp_async_await_race(['x'])),
                open_gate() ?? oxphp_async_await($slow),
            ];
            PHP, self::TASKS, env: self::HELPERS));
    }

    public function testAnyGivesTheFirstSuccessOrAllTheErrors(): void
    {
        $failed = fn ($text) => "Async task failed: [LogicException] $text";
        $this->assertSame([
            ['id' => 3, 'value' => 'ok'],
            [[5, 4], [$failed('b'), $failed('a')], [5 => $failed('b'), 4 => $failed('a')]],
            [[6 => $failed('c')], [7]],
            'slow',
        ], $this->answer(<<<'PHP'
            $messages = fn ($errors) => array_map(fn ($e) => $e->getMessage(), $errors);
            $results = [oxphp_async_await_any([$slow = gated('slow'), throws('skipped'), gives('ok')])];
            try {
                oxphp_async_await_any(array_reverse([throws('a'), throws('b')]));
            } catch (OxPHP\Async\AggregateAsyncException $e) {
                $results[] = [$e->getPromiseIds(), $messages($e->getErrors()), $messages($e->getErrorMap())];
            }
            try {
                $ids = [throws('c'), gated(1)];
                task(fn () => null);
                oxphp_async_await_any($ids, 0.01);
            } catch (OxPHP\Async\TimeoutException $e) {
                $results[] = [$messages($e->getPartialErrors()), $e->getCancelledPromiseIds()];
            }
            return [...$results, open_gate() ?? oxphp_async_await($slow)];
            PHP, self::TASKS, env: self::HELPERS));
    }

    public function testTheseTimeoutsAreNoLimit(): void
    {
        $this->assertSame(array_fill(0, 6, 'done'), $this->answer(<<<'PHP'
            $slow = function () { oxphp_usleep(2000); return 'done'; };
            return array_map(fn ($timeout) => oxphp_async_await(oxphp_async($slow), $timeout), [0, null, -1, NAN, INF, 2e9]);
            PHP));
    }

    public function testATimeoutCancelsTheTaskWhateverItDoesAndFinallyRuns(): void
    {
        $server = $this->pool(<<<'PHP'
            $id = oxphp_async(function ($how) {
                try {
                    touch($how);
                    match ($how) {
                        'busy' => (function () { while (true); })(),
                        'calling' => (function () { for ($a = []; ; $a = array_map(fn ($x) => "$x-" . strlen($x), ['a', 'b'])); })(),
                        'parked' => oxphp_sleep(600),
                        'blocked' => sleep(600),
                        'reading' => fread(($pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0))[0], 1),
                        'awaiting' => oxphp_async_await(oxphp_async(fn () => oxphp_sleep(600))),
                    };
                } catch (OxPHP\Async\AsyncException $e) {
                    throw $e;
                } finally {
                    oxphp_usleep(100);
                    note([$how, $e->getMessage()]);
                }
            }, $_GET['how']);
            while (!file_exists($_GET['how'])) {
                oxphp_usleep(1000);
            }
            return attempt(fn () => oxphp_async_await($id, 0.01));
            PHP, env: self::HELPERS);
        foreach (['busy', 'calling', 'parked', 'blocked', 'reading', 'awaiting'] as $index => $how) {
            $this->assertStringMatchesFormat('TimeoutException: oxphp_async_await(): promise %d timed out', $server->get("/?how=$how")->json());
            $this->assertSame([$how, 'Async task cancelled'], $server->waitForNotes($index + 1)[$index]);
            $this->waitUntilNoTaskIsLeft($server);
        }
    }

    public function testPromisesNeverAwaitedEndWithTheirRequestAlone(): void
    {
        $server = $this->pool(<<<'PHP'
            if (isset($_GET['neighbour'])) {
                return task(function () { gate('neighbour', park: true); return 'kept'; });
            }
            $theirs = attempt(fn () => oxphp_async_await(1));
            oxphp_async(function () { try { gate('running'); } finally { gate('ending'); note('cancelled'); } });
            gate('request', park: true);
            oxphp_async(fn () => note('a queued task started'));
            return $theirs;
            PHP, env: self::HELPERS);
        $neighbour = $server->begin('/?neighbour');
        $server->gate('neighbour')->waitForArrival();
        $pending = $server->begin();
        $server->gate('running')->waitForArrival();
        $server->gate('request')->open();
        $this->assertStringContainsString('unknown or already-awaited promise id 1', $pending->read()->json());
        $server->gate('ending')->waitForArrival()->open();
        $server->gate('neighbour')->open();
        $this->assertSame('kept', $neighbour->read()->json());
        $this->waitUntilNoTaskIsLeft($server);
        $this->assertSame(['cancelled'], $server->notes());
    }

    public function testEveryFailureSurfacesAtTheAwaitAndTheWorkerGoesOn(): void
    {
        $this->requirePhpAllocator();
        $server = $this->pool(<<<'PHP'
            $served = fn () => OxPHP\Server\Worker::current()->requestCount();
            $hog = function () { for ($all = []; ; $all[] = str_repeat('x', 100_000)); };
            return [
                task(fn () => throw new DomainException('no')),
                task(fn () => exit(3)),
                task(fn () => eval('class A {} class A {}')),
                task($hog),
                task(function () { $f = function () use (&$f) { $f(); }; $f(); }),
                task($hog),
                task(fn () => strlen(str_repeat('x', 24 << 20))),
                task(fn () => strlen(str_repeat('x', 40 << 20))),
                task(function () { set_time_limit(1); return $_SERVER; }),
                task($served),
            ];
            PHP, ini: ['memory_limit' => '32M']);
        $server->allowLog('Allowed memory size', 'ERROR')->expectLog('~^PHP: Cannot (re)?declare class A.*request_id=~', 'ERROR', times: 1);
        $outOfMemory = 'AsyncException: Async task failed: ?Fatal error? Allowed memory size of 33554432 bytes exhausted*';
        $this->assertAllMatch([
            'AsyncException: Async task failed: ?DomainException? no',
            'AsyncException: Async task failed: it called exit()',
            'AsyncException: Async task failed: ?Fatal error? Cannot *declare class A*',
            $outOfMemory,
            $outOfMemory,
            $outOfMemory,
            24 << 20,
            $outOfMemory,
            [],
            10,
        ], $server->get()->json());
    }

    public function testTasksStartAndAwaitTasksOnOneWorker(): void
    {
        $this->assertSame(55, $this->answer('return task(fn () => fibonacci(10));', env: ['ASYNC_BOOTSTRAP' => 'f.php', 'ASYNC_QUEUE_CAPACITY' => 200], files: ['f.php' => <<<'PHP'
            <?php
            function fibonacci($n) {
                return $n < 2 ? $n : array_sum(oxphp_async_await_all([oxphp_async(fibonacci(...), $n - 1), oxphp_async(fibonacci(...), $n - 2)]));
            }
            PHP]));
    }

    public function testUnderHooksTasksOverlap(): void
    {
        $server = $this->pool(<<<'PHP'
            $sleeper = oxphp_async(fn () => sleep(600));
            $listener = stream_socket_server('tcp://127.0.0.1:0');
            $address = stream_socket_get_name($listener, false);
            $reader = oxphp_async(fn () => fgets(stream_socket_client("tcp://$address")));
            $peer = stream_socket_accept($listener);
            task(fn () => 'runs while both wait');
            fwrite($peer, "reply\n");
            return oxphp_async_await_race([$sleeper, $reader]);
            PHP, env: ['RUNTIME_HOOKS' => 'all']);
        $this->assertSame(['id' => 2, 'value' => "reply\n"], $server->get()->json());
    }

    public function testAnAwaitBlocksWhereItCannotPark(): void
    {
        $this->assertSame([1, 2, 3], $this->answer(<<<'PHP'
            spl_autoload_register(function () use (&$loaded) { $loaded = task(fn () => 2); });
            class_exists('Missing');
            $fiber = new Fiber(fn () => task(fn () => 3));
            $fiber->start();
            return [$GLOBALS['atBoot'], $loaded, $fiber->getReturn()];
            PHP, '$atBoot = task(fn () => 1);'));
    }

    public function testClassicModeHasTasksToo(): void
    {
        $server = $this->classic(['index.php' => <<<'PHP'
            oxphp_async(fn () => oxphp_sleep(600));
            $nested = fn ($day) => [oxphp_async_await(oxphp_async(fn () => basename(getcwd()))), $day->format('Y')];
            echo json_encode(oxphp_async_await(oxphp_async($nested, new DateTime('2020-01-02'))));
            try {
                oxphp_async_await(oxphp_async(function () { while (true); }), 0.01);
            } catch (OxPHP\Async\TimeoutException) {
                echo ' timed out';
            }
            PHP], env: ['ASYNC_WORKERS' => 1] + self::HELPERS)->allowTaskDescriptors(2);
        for ($i = 0; $i < 3; $i++) {
            $this->assertResponse(200, '["public","2020"] timed out', $server->get());
        }
        $this->waitUntilNoTaskIsLeft($server);
    }

    public function testATasksStateReachesNeitherItsNeighbourNorTheNextTask(): void
    {
        [$before, $beside, $own, $after] = $this->answer(<<<'PHP'
            $look = fn () => [ini_get('precision'), ini_get('memory_limit'), date_default_timezone_get(), getenv('MARK'), getcwd(), umask(), ob_get_level(), set_error_handler(null), error_get_last()];
            $results = [task($look)];
            $changing = oxphp_async(function () {
                ini_set('precision', 3); date_default_timezone_set('Asia/Tokyo'); putenv('MARK=1'); chdir('/'); umask(0777 & ~0666); ob_start();
                @$undefined; set_error_handler('strlen'); register_shutdown_function(fn () => note('shutdown'));
                gate(park: true);
                ini_set('memory_limit', '77M');
                return [ini_get('precision'), getenv('MARK'), oxphp_request_id(), ini_get('max_execution_time')];
            });
            $results[] = task($look);
            open_gate();
            return [...$results, oxphp_async_await($changing), [...task($look), file_get_contents('notes')]];
            PHP, self::TASKS, env: self::HELPERS);
        $this->assertSame([$before, ['3', '1', '', '0'], [...$before, '']], [$beside, $own, $after]);
    }

    public function testARecycleWithoutADrainCancelsARequestInItsAwait(): void
    {
        $server = $this->pool(<<<'PHP'
            if ($_GET) return OxPHP\Server\Worker::current()->scheduleExit();
            register_shutdown_function('note', 'shutdown function');
            task(fn () => gate(park: true));
            PHP, env: self::HELPERS + ['WORKER_DRAIN_SECONDS' => 0]);
        $awaiting = $server->expectLog('Request cancelled (recycle)', times: 1)->begin();
        $server->gate()->waitForArrival();
        $server->get('/?leave');
        $response = $awaiting->read();
        $this->assertSame([503, '5', ['shutdown function']], [$response->status, $response->header('Retry-After'), $server->notes()]);
        $this->waitUntilNoTaskIsLeft($server);
    }

    public function testIniAndTheSessionLeaveWithARequestThatAwaitsOrWaitsOnASocket(): void
    {
        $this->requireExtension('session');
        $server = $this->pool(<<<'PHP'
            $pair = $GLOBALS['pair'];
            if (isset($_GET['wake'])) return fwrite($pair[1], "\n");
            if ($way = $_GET['way'] ?? null) {
                session_id($way); session_start(); $_SESSION['way'] = $way; ini_set('user_agent', $way); note($way);
                $way === 'await' ? task(fn () => gate(park: true)) : fgets($pair[0]);
            }
            return [session_id(), $_SESSION ?? null, ini_get('user_agent')];
            PHP, '$pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);', self::HELPERS + ['RUNTIME_HOOKS' => 'all']);
        $waiting = ['await' => $server->begin('/?way=await'), 'socket' => $server->begin('/?way=socket')];
        $server->waitForNotes(2);
        $this->assertSame(['', null, ''], $server->get()->json());
        $server->gate()->open();
        $server->get('/?wake');
        foreach ($waiting as $way => $client) {
            $this->assertSame([$way, ['way' => $way], $way], $client->read()->json());
        }
    }

    public function testARequestsTimeLimitEndsItsAwaitAndItsTask(): void
    {
        $server = $this->pool('set_time_limit(1); task(fn () => oxphp_sleep(600));');
        $server->expectLog('Request cancelled (timeout)', 'ERROR', times: 1);
        $this->assertSame(504, $server->get()->status);
        $this->waitUntilNoTaskIsLeft($server);
    }
}
