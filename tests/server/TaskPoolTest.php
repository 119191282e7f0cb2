<?php

namespace Yoke\Tests;

/** The pool itself: its start, limits and metrics, and what deaths, recycles, reloads and shutdown do to tasks. */
final class TaskPoolTest extends TaskCase
{
    private const GATED = 'return task(function () { try { gate(park: true); return "done"; } finally { note("ended"); } });';

    public function testNothingExistsBeforeTheFirstTaskAndAllIsCountedAfter(): void
    {
        $server = $this->pool(<<<'PHP'
            task(fn () => print('12345'));
            task(fn () => throw new Exception());
            attempt(fn () => oxphp_async_await(oxphp_async(fn () => oxphp_sleep(600)), 0.001));
            PHP, env: ['ASYNC_WORKERS' => 2]);
        $this->assertCount(1, $server->workerPids());
        $this->assertStringNotContainsString('async', $server->metrics()->text);
        $this->assertSame('null', $server->get()->body);
        $this->waitUntilNoTaskIsLeft($server);

        $metrics = $server->metrics();
        $expected = [
            'tasks_dispatched_total' => 3, 'tasks_rejected_total' => 0, 'tasks_completed_total' => 1, 'tasks_failed_total' => 1,
            'tasks_cancelled_total' => 1, 'tasks_stranded_total' => 0, 'output_discarded_bytes_total' => 5,
            'tasks_in_flight' => 0, 'tasks_in_flight_limit' => 512,
        ];
        preg_match_all('/`oxphp_async_(tasks_\w+|output_\w+)`/', file_get_contents(Build::checkout() . '/docs/tasks.md'), $listed);
        $this->assertEquals($expected, array_combine($listed[1], array_map(fn ($name) => $metrics->value("oxphp_async_$name"), $listed[1])));
        $this->assertSame([1, 1], [$metrics->value('oxphp_workers_current'), $metrics->value('oxphp_worker_requests_handled_total')]);
        $config = $server->internal('/config')->json();
        $this->assertSame([2, 128, 256, 512], [$config['async_workers'], $config['async_queue_capacity'], $config['async_max_fibers'], $config['async_in_flight_cap']]);
    }

    public function testThePoolCanBeOff(): void
    {
        $this->assertSame(array_fill(0, 5, 'AsyncException: Async pool is disabled. Set ASYNC_WORKERS > 0 to enable.'), $this->answer(<<<'PHP'
            $lists = array_map(fn ($kind) => attempt(fn () => "oxphp_async_await_$kind"([1])), ['all', 'race', 'any']);
            return [task(fn () => 1), attempt(fn () => oxphp_async_await(1)), ...$lists];
            PHP, env: ['ASYNC_WORKERS' => 0]));
    }

    public function testPastEitherLimitATaskIsRefusedAtOnce(): void
    {
        foreach ([['ASYNC_QUEUE_CAPACITY' => 2], ['ASYNC_MAX_FIBERS' => 3]] as $limit) {
            $server = $this->pool(<<<'PHP'
                $ids = [oxphp_async(fn () => gate() ?? 0)];
                gate('request');
                $ids = [...$ids, oxphp_async(fn () => 1), oxphp_async(fn () => 2)];
                note(task(fn () => 3));
                return [...oxphp_async_await_all($ids), task(fn () => 4)];
                PHP, env: $limit + self::HELPERS);
            $pending = $server->begin();
            $server->gate()->waitForArrival();
            $server->gate('request')->open();
            $this->assertStringContainsString('failed to dispatch async task (pool full)', $server->waitForNotes()[0]);
            $server->gate()->open();
            $this->assertSame([0, 1, 2, 4], $pending->read()->json());
            $this->assertSame(1, $server->metric('oxphp_async_tasks_rejected_total'));
        }
    }

    public function testABootstrapThatFailsFailsTasksUntilItIsMended(): void
    {
        $server = $this->pool(
            'return task(fn () => ANSWER);',
            env: ['ASYNC_BOOTSTRAP' => 'boot.php', 'ASYNC_WORKERS' => 2],
            ini: ['opcache.enable' => 0],
            files: ['boot.php' => '<?php throw new Exception("no database");'],
        );
        $server->expectLog('~^A task worker failed to boot.*no database~', 'ERROR');
        $this->assertStringMatchesFormat('%sno task worker could boot: Uncaught Exception: no database%A', $server->get()->json());
        $server->folder->write('boot.php', '<?php exit;');
        $this->assertStringContainsString('ASYNC_BOOTSTRAP called exit()', $server->get()->json());
        $server->folder->write('boot.php', '<?php const ANSWER = 42;');
        $this->assertSame(42, $server->get()->json());
    }

    public function testAMissingBootstrapStopsStartUp(): void
    {
        $result = $this->runToExit(env: ['ASYNC_BOOTSTRAP' => 'missing.php']);
        $this->assertSame(1, $result->exitCode);
        $this->assertMatchesRegularExpression('/ASYNC_BOOTSTRAP.*missing\.php/', $result->stdout . $result->stderr);
    }

    public function testACrashFailsOnlyTheTasksInThatWorker(): void
    {
        $this->requireForkedWorkers('a crash ends them all');
        $server = $this->pool(<<<'PHP'
            $ids = [oxphp_async(fn () => gate('parked', park: true)), oxphp_async(fn () => [note(getmypid()), gate()]), oxphp_async(fn () => 'queued')];
            return array_map(fn ($id) => attempt(fn () => oxphp_async_await($id)), $ids);
            PHP, env: self::HELPERS);
        $pending = $server->begin();
        posix_kill($server->waitForNotes()[0], SIGSEGV);
        $died = 'AsyncException: Async task failed: its task worker died*';
        $this->assertAllMatch([$died, $died, 'queued'], $pending->read()->json());
        $server->waitForLog('~^Task worker died.*SIGSEGV.*request=task .*worker\.php:\d+~', 'ERROR');
    }

    public function testTheTasksOfAWorkerThatDiedAreCancelled(): void
    {
        $this->requireForkedWorkers('a crash ends them all');
        $server = $this->pool(<<<'PHP'
            note(getmypid());
            oxphp_async(function () { try { gate('parked', park: true); } finally { note('parked'); } });
            oxphp_async(function () { try { gate('busy'); } finally { note('busy'); } });
            task(fn () => note('a queued task started'));
            PHP, env: self::HELPERS);
        $server->allowLog('~^(Worker died|Dead workers)~');
        $pending = $server->begin();
        $server->gate('busy')->waitForArrival();
        posix_kill($server->notes()[0], SIGKILL);
        $this->waitUntilNoTaskIsLeft($server);
        $this->assertEqualsCanonicalizing(['parked', 'busy'], array_slice($server->notes(), 1));
        $this->waitUntil(fn () => $this->lanesHeld($server) === 0, 'the lane to be let go');
    }

    public function testKillsUnderLoadGiveNoWrongResultAndHangNothing(): void
    {
        $this->requireForkedWorkers('a crash ends them all');
        $server = $this->pool(<<<'PHP'
            for ($right = 0; !file_exists('stop');) {
                $values = array_map(fn ($n) => str_repeat(chr(65 + $n), $n === 1 ? 100_000 : 9) . mt_rand(), range(0, 7));
                foreach (array_map(fn ($value) => oxphp_async(fn () => oxphp_usleep(strlen($value) % 2) ?? $value), $values) as $n => $id) {
                    $result = attempt(fn () => oxphp_async_await($id));
                    $right += $result === $values[$n];
                    $result === $values[$n] || str_contains($result, 'its task worker died') || throw new Exception($result);
                }
                $right > 0 && file_put_contents('pid', task(fn () => getmypid()) . "\n", FILE_APPEND);
            }
            return $right;
            PHP, env: ['ASYNC_WORKERS' => 2, 'PHP_WORKERS' => 2], files: ['pid' => '']);
        $server->expectLog('Task worker died', 'ERROR');
        $pending = array_map(fn () => $server->begin(), range(1, 3));
        for ($killed = []; count($killed) < 20; $killed[] = $pid) {
            $pid = $this->waitUntil(fn () => current(array_diff(array_filter(explode("\n", $server->folder->read('pid'), -1), 'ctype_digit'), $killed)));
            $this->assertContains((int) $pid, $server->workerPids());
            posix_kill((int) $pid, SIGKILL);
        }
        $server->folder->write('stop', '');
        $this->assertGreaterThan(0, array_sum(array_map(fn ($client) => $client->read()->json(), $pending)));
        $this->waitUntilNoTaskIsLeft($server);
    }

    public function testRecyclesAndManyTasksLeakNothing(): void
    {
        $server = $this->pool(<<<'PHP'
            $heap = fn () => memory_get_usage();
            $round = function () {
                for ($i = 0; $i < 200; $i++) {
                    task(fn ($x = PHP_VERSION) => [$i, new ArrayObject(["k$i" => $x])], x: (object) ["a$i"]);
                    task(fn () => throw new Exception("e$i"));
                    task(fn () => exit);
                    task(fn () => 1, [new stdClass(), RESOURCE]);
                }
            };
            if (isset($_GET['measure'])) {
                $round(); task($heap);
                $before = [$heap(), task($heap)];
                $round();
                return max($heap() - $before[0], task($heap) - $before[1]);
            }
            oxphp_async(fn () => oxphp_sleep(600));
            OxPHP\Server\Worker::current()->scheduleExit();
            return task(fn () => 'done');
            PHP, 'define("RESOURCE", fopen("php://memory", "r"));', env: self::HELPERS);
        $this->assertLessThan(1600, $server->get('/?measure')->json());
        for ($i = 0; $i < 10; $i++) {
            $this->assertSame('done', $server->get()->json());
        }
        $this->waitUntilNoTaskIsLeft($server);
        $this->waitUntil(fn () => $this->lanesHeld($server) === 0, 'every lane to be let go');
    }

    public function testATaskWorkerThatLeaksIsRecycled(): void
    {
        $this->requirePhpAllocator();
        $counts = $this->answer(<<<'PHP'
            $leak = function () {
                $GLOBALS['kept'][] = str_repeat('x', 10 << 20);
                return count($GLOBALS['kept']);
            };
            return [task($leak), task($leak), task($leak)];
            PHP, env: ['WORKER_MAX_MEMORY_MIB' => 16]);
        $this->assertSame([1, 2, 1], $counts);
    }

    public function testATaskWorkerThatKeepsTooMuchAfterRunningOutStaysAndGetsItsLimitBackLater(): void
    {
        $this->requirePhpAllocator();
        $server = $this->pool(<<<'PHP'
            return [
                task(function () {
                    ini_set('memory_limit', '64M');
                    $GLOBALS['kept'] = str_repeat('x', 40 << 20);
                    for ($all = []; ; $all[] = str_repeat('x', 100_000));
                }),
                task(fn () => strlen($GLOBALS['kept'])),
                task(fn () => $GLOBALS['kept'] = null),
                task(function () { for ($all = []; ; $all[] = str_repeat('x', 100_000)); }),
                task(fn () => OxPHP\Server\Worker::current()->requestCount()),
            ];
            PHP, ini: ['memory_limit' => '32M'])->expectLog('Allowed memory size', 'ERROR', times: 2);
        $this->assertAllMatch(['* of 67108864 bytes *', 40 << 20, null, '* of 33554432 bytes *', 5], $server->get()->json());
    }

    public function testATaskThatWasNeverAwaitedDoesNotKeepItsRequestsMemoryLimitInForce(): void
    {
        $server = $this->pool(<<<'PHP'
            if ($_GET) {
                ini_set('memory_limit', '77M');
                oxphp_async(function () { try { gate('task'); } finally { gate('unwind'); } });
                gate('request');
            }
            return ini_get('memory_limit');
            PHP, env: self::HELPERS, ini: ['memory_limit' => '64M']);
        // On a slow machine the cancelled task can outlast its grace.
        $client = $server->allowLog('Request cancelled (timeout)')->begin('/?start');
        $server->gate('task')->waitForArrival();
        $server->gate('request')->open();
        $this->assertSame('77M', $client->read()->json());
        $server->gate('unwind')->waitForArrival();
        $this->assertSame('64M', $server->get()->json());
        $server->gate('unwind')->open();
        $this->waitUntilNoTaskIsLeft($server);
    }

    public function testATaskWorkerThatRecyclesFinishesItsTasks(): void
    {
        $server = $this->pool(<<<'PHP'
            $parked = oxphp_async(function () { gate(park: true); return oxphp_async_await(oxphp_async(fn () => 'child')); });
            task(fn () => OxPHP\Server\Worker::current()->scheduleExit());
            note(task(fn () => OxPHP\Server\Worker::current()->requestCount()));
            return oxphp_async_await($parked);
            PHP, env: self::HELPERS);
        $pending = $server->begin();
        $this->assertSame([1], $server->waitForNotes());
        $server->gate()->open();
        $this->assertSame('child', $pending->read()->json());
    }

    public function testAfterAReloadOldRequestsKeepTheOldPoolUntilTheyEnd(): void
    {
        $server = $this->pool(
            'return [task(fn () => VERSION), isset($_GET["wait"]) ? task(fn () => gate(park: true) ?? VERSION) : 0, task(fn () => VERSION)];',
            env: ['ASYNC_BOOTSTRAP' => 'boot.php'],
            files: ['boot.php' => '<?php require "helpers.php"; const VERSION = 1;'],
        );
        $old = $server->begin('/?wait');
        $server->gate()->waitForArrival();
        $server->folder->write('boot.php', '<?php const VERSION = 2;');
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertSame([2, 0, 2], $server->get()->json());
        $server->gate()->open();
        $this->assertSame([1, 1, 1], $old->read()->json());
        $this->waitUntil(fn () => count($server->enginePids()) === 1, 'the old engine to end');
    }

    public function testAShutdownLetsAwaitedTasksFinishAndEvenStartThePool(): void
    {
        $server = $this->pool('gate("request", park: true);' . self::GATED, env: self::HELPERS);
        $pending = $server->begin();
        $server->gate('request')->waitForArrival();
        $server->signal(SIGTERM);
        $server->waitForLog('Received shutdown signal');
        $server->gate('request')->open();
        $server->gate()->waitForArrival()->open();
        $this->assertSame('done', $pending->read()->json());
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    public function testAShutdownThatRunsOutOfTimeCancelsTasks(): void
    {
        $server = $this->pool(
            'oxphp_async_await_all([oxphp_async(fn () => oxphp_sleep(600)), oxphp_async(function () { note(1); while (true); })]);',
            env: ['DRAIN_TIMEOUT_SECONDS' => 0] + self::HELPERS,
        );
        $server->allowLog('~cancel|drain|Drain~');
        $pending = $server->begin();
        $server->waitForNotes();
        $server->stop();
        $this->assertSame(503, $pending->read()->status);
        $this->assertSame([], $server->logs('Forcing shutdown'));
    }

    public function testACancelledTaskThatWillNotEndIsMadeTo(): void
    {
        $server = $this->pool(<<<'PHP'
            if (isset($_GET['next'])) {
                return task(fn () => 'served');
            }
            oxphp_async(function () { try { gate(); } catch (Exception) { while (true) usleep(1000); } });
            // Opening a pipe that has no writer is a wait that nothing interrupts.
            oxphp_async(fn () => [note(1), fopen('pipe', 'r')]);
            gate('request');
            PHP, env: ['ASYNC_WORKERS' => 2, 'WORKER_KILL_GRACE_SECONDS' => 1] + self::HELPERS);
        posix_mkfifo("$server->dir/pipe", 0666);
        $pending = $server->begin();
        $server->gate()->waitForArrival();
        $server->waitForNotes();
        $server->gate('request')->open();
        $server->allowLog('~Reload|reload|generation~');
        $this->waitUntil(fn () => $server->metric('oxphp_async_tasks_stranded_total') === 2, 'both to be ended', 30);
        $server->waitForLog('Maximum execution time of 5 seconds exceeded', 'ERROR');
        $server->waitForLog('A cancelled task does not end; killing its task worker', 'ERROR');
        $this->assertSame('served', $server->get('/?next')->json());
    }

    private function lanesHeld(Server $server): int
    {
        $descriptors = array_map(fn ($pid) => Proc::descriptors($pid) ?? [], [$server->pid, ...$server->workerPids()]);
        return count(preg_grep('/yoke-task-lane/', array_merge(...$descriptors)));
    }
}
