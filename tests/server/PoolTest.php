<?php

namespace Yoke\Tests;

/** Recycling, the size of the pool, and boots that fail while the server runs. */
final class PoolTest extends ServerTestCase
{
    private const BOOT = '$life = bin2hex(random_bytes(8)); note(oxphp_worker_id());';
    private const HANDLER = '
        isset($_GET["block"]) && gate($_GET["block"]);
        isset($_GET["park"]) && gate($_GET["park"], park: true);
        isset($_GET["exit"]) && OxPHP\Server\Worker::current()->scheduleExit();
        isset($_GET["leak"]) && $GLOBALS["leak"] = str_repeat("x", 20 << 20);
        isset($_GET["fatal"]) && eval("function strlen() {}");
        echo json_encode(["id" => oxphp_worker_id(), "life" => $life, "pid" => getmypid()]);';

    public function testAFixedPoolBootsEachIdOnceAndServesInParallel(): void
    {
        $server = $this->pool(['PHP_WORKERS' => 3]);
        $this->assertEqualsCanonicalizing([0, 1, 2], $server->notes());
        $this->assertEqualsCanonicalizing([0, 1, 2], array_column($this->occupy($server, 3), 'id'));
    }

    public function testEachProcessHasItsOwnPidAndSoHasItsReplacement(): void
    {
        $this->requireForkedWorkers('they share one pid');
        $server = $this->pool(['PHP_WORKERS' => 2]);
        $left = $server->get('/?exit')->json()['pid'];
        $this->assertCount(3, array_unique([$left, ...array_column($this->occupy($server, 2), 'pid')]));
    }

    public function testNoWorkerServesUntilAllHaveBooted(): void
    {
        $script = Script::worker('echo "served";', 'oxphp_worker_id() === 1 ? gate() : note("booted");');
        $server = $this->launch($script, env: ['PHP_WORKERS' => 2]);
        $server->gate()->waitForArrival();
        $server->waitForNotes();
        $this->assertSame([], $server->logs('~^Server listening~'));
        $server->gate()->open();
        $this->assertResponse(200, 'served', $server->waitUntilReady()->get());
    }

    public function testAScheduledExitCompletesItsRequestAndTheReplacementInheritsTheId(): void
    {
        $server = $this->pool(['PHP_WORKERS' => 2], after: 'note("after the loop");');
        $left = $server->get('/?exit')->json();
        $this->assertEqualsCanonicalizing([$left['id'], 'after the loop'], array_slice($server->waitForNotes(4), 2));
        $this->assertNotContains($left['life'], array_column($this->occupy($server, 2), 'life'));

        $this->assertSame('scheduled', $server->waitForLog('Worker mode thread recycled', 'INFO')->fields['reason']);
        $server->waitForLog('Recycled workers detected', 'INFO');
        $this->assertSame(1, $server->metric('oxphp_worker_recycles_by_reason_total', ['reason' => 'scheduled']));
        $this->assertSame(3, $server->metric('oxphp_workers_spawned_total'));
    }

    public function testAMemoryRecycleLogsTheUsageAndTheLimit(): void
    {
        $this->requirePhpAllocator();
        $server = $this->pool(['WORKER_MAX_MEMORY_MIB' => 16]);
        $this->assertNotSame($server->get('/?leak')->json()['life'], $server->get()->json()['life']);
        $fields = $server->waitForLog('Worker mode thread recycled', 'INFO')->fields;
        $this->assertSame(['max_memory', 16 << 20], [$fields['reason'], $fields['max_memory_bytes']]);
        $this->assertGreaterThan(20 << 20, $fields['memory_bytes']);
        $this->assertSame(1, $server->metric('oxphp_worker_recycles_by_reason_total', ['reason' => 'max_memory']));
    }

    public function testAtTheWarnLevelOnlyAnErrorRecycleIsLogged(): void
    {
        $socket = (new Folder())->path . '/http.sock';
        $env = ['LOG_LEVEL' => 'warn', 'LISTEN_ADDR' => "unix:$socket", 'WORKER_MAX_MEMORY_MIB' => 16];
        $server = $this->launch(Script::worker(self::HANDLER, self::BOOT), env: $env)->allowLog('');
        $this->waitUntil(fn () => Client::canConnect($socket));
        $client = $server->connect($socket);
        $statuses = array_map(fn ($query) => $client->get("/?$query")->status, ['exit', 'leak', 'fatal', 'fatal', 'fatal', '']);
        $this->assertSame([200, 200, 500, 500, 500, 200], $statuses);

        $lines = $server->stop()->logs('~^(Worker mode thread|Recycled|Dead)~');
        $this->assertSame(
            [
                'WARN Worker mode thread retired after consecutive request failures worker_id=0',
                'WARN Dead workers detected, respawning dead=1 remaining=0 target=1',
            ],
            array_map(fn ($line) => "$line->level {$line->text()}", $lines),
        );
    }

    public function testExitingAfterEveryRequestRunsTheOuterScopeForEach(): void
    {
        $server = $this->pool(ini: ['opcache.revalidate_freq' => 0]);
        $lives = array_map(fn () => $server->get('/?exit')->json()['life'], range(1, 30));
        $this->assertCount(30, array_unique($lives));

        $server->waitForNotes(31);
        touch($server->folder->write('worker.php', Script::worker('echo "edited";')), time() - 100);
        $server->get('/?exit');
        $this->assertResponse(200, 'edited', $server->get());
    }

    public function testAWarmWorkerSeesEditsToWhatItsHandlerLoadsButNotToItsBootstrap(): void
    {
        $server = $this->worker(
            'echo $booted, " ", require "page.php";',
            boot: '$booted = require "page.php";',
            ini: ['opcache.validate_timestamps' => 1, 'opcache.revalidate_freq' => 0],
            files: ['page.php' => '<?php return "old";'],
        );
        $this->assertResponse(200, 'old old', $server->get());
        touch($server->folder->write('page.php', '<?php return "new";'), time() - 100);
        $this->assertResponse(200, 'old new', $server->get());
    }

    public function testParkedRequestsFinishWhileTheReplacementServes(): void
    {
        $server = $this->pool();
        $parked = $server->begin('/?park=gate');
        $server->gate()->waitForArrival();
        $old = $server->get('/?exit')->json();
        $this->assertNotSame($old['life'], $server->get()->json()['life']);
        $this->assertStringContainsString('draining', $server->command('status')->stdout);
        $server->gate()->open();
        $this->assertSame($old, $parked->read()->json());
    }

    public function testParkedRequestsAreCancelledAfterTheDrainWindow(): void
    {
        foreach ([0, 1] as $seconds) {
            $server = $this->worker(
                'isset($_GET["park"]) && register_shutdown_function("note", "shutdown function");' . self::HANDLER,
                boot: '$life = 0;',
                env: ['WORKER_DRAIN_SECONDS' => $seconds],
            );
            $parked = $server->allowLog('cancelled')->begin('/?park=gate');
            $server->gate()->waitForArrival();
            $this->assertSame(200, $server->get('/?exit')->status);
            $response = $parked->read();
            $this->assertSame(503, $response->status);
            $this->assertNotNull($response->header('Retry-After'));
            $this->assertSame(['shutdown function'], $server->notes());
        }
    }

    public function testPastTheBoundOnDrainingWorkersTheOldestIsHurried(): void
    {
        $server = $this->pool()->allowLog('cancelled')->expectLog('Too many workers are draining', 'WARN', times: 1);
        $parked = [];
        for ($count = 1; $count <= 9; $count++) {
            $parked[] = $server->begin('/?park=gate');
            $server->gate()->waitForArrival($count);
            $server->get('/?exit');
        }
        $this->assertSame(503, array_shift($parked)->read()->status);
        $server->gate()->open();
        $this->assertSame(array_fill(0, 8, 200), array_map(fn ($client) => $client->read()->status, $parked));
    }

    public function testRunningOutOfSeatsIsReportedAndPasses(): void
    {
        $server = $this->pool(after: 'gate("after");');
        for ($client = $server->begin('/?exit'); !$server->logs('no new one starts');) {
            if ($client->isReadable()) {
                $this->assertSame(200, $client->read()->status);
                $client->sendRequest('GET', '/?exit');
            }
            $this->waitUntil(fn () => $client->isReadable() || $server->logs('no new one starts'));
        }
        $server->expectLog('no new one starts', 'WARN', times: 1)->gate('after')->open();
        $this->assertSame([200, 200], [$client->read()->status, $server->get()->status]);
    }

    public function testADynamicPoolGrowsToItsMaximumAndShrinksToItsMinimum(): void
    {
        $server = $this->pool(['PHP_WORKERS' => '1:3', 'PHP_WORKERS_IDLE_SECONDS' => 1]);
        $this->assertSame([0], $server->notes());
        $clients = array_map(fn () => $server->begin('/?block=gate'), range(1, 5));
        $server->gate()->waitForArrival(3);
        $server->waitForMetric('oxphp_queue_depth', 2);
        $this->assertSame(3, $server->metric('oxphp_workers_current'));
        $this->assertSame(3, $server->waitForLog('Scale-up: spawned worker', 'INFO', 2)->fields['total']);
        $server->gate()->open();
        $this->assertSame(array_fill(0, 5, 200), array_map(fn ($client) => $client->read()->status, $clients));

        $this->assertSame(1, $server->waitForLog('Scale-down: retired worker', 'INFO', 2)->fields['total']);
        $metrics = $server->metrics();
        $names = ['workers_current', 'workers_spawned_total', 'workers_retired_total', 'worker_recycles_total'];
        $this->assertSame([1, 3, 2, 0], array_map(fn ($name) => $metrics->value("oxphp_$name"), $names));
        $this->assertSame(200, $server->get()->status);
    }

    public function testADynamicPoolRefillsOnlyToItsMinimum(): void
    {
        $server = $this->pool(['PHP_WORKERS' => '1:2']);
        $this->occupy($server, 2);
        $server->get('/?exit');
        $server->waitForLog('Recycled workers detected');
        $this->assertSame(2, $server->metric('oxphp_workers_spawned_total'));
        $server->get('/?exit');
        $server->waitForMetric('oxphp_workers_spawned_total', 3);
    }

    public function testABootstrapThatFailsLaterIsRetriedWithOneMessageWhileTheOthersServe(): void
    {
        $boot = 'if (file_exists("down")) { note("attempt"); throw new Exception("no database"); } $life = 0;';
        $server = $this->worker(self::HANDLER, $boot, env: ['PHP_WORKERS' => 2]);
        $server->expectLog('no database', 'ERROR', times: 1)->folder->write('down', '');
        $server->get('/?exit');
        $server->waitForNotes(3);
        $this->assertSame(200, $server->get()->status);
        $this->assertLessThan(10, count($server->notes()));

        unlink("$server->dir/down");
        $server->waitForLog('Workers boot again', 'INFO');
        $this->assertEqualsCanonicalizing([0, 1], array_column($this->occupy($server, 2), 'id'));
    }

    public function testABootstrapThatHangsLaterIsKilledAndRetried(): void
    {
        $boot = 'if (@unlink("hang")) { gate("never"); } $life = 0;';
        $server = $this->worker(self::HANDLER, $boot, env: ['WORKER_BOOT_TIMEOUT_SECONDS' => 1]);
        $server->expectLog('WORKER_BOOT_TIMEOUT_SECONDS', 'ERROR', times: 1)->folder->write('hang', '');
        $server->get('/?exit');
        $this->assertSame(200, $server->get()->status);
        $this->waitUntil(fn () => count($server->workerPids()) === 1);
    }

    public function testWorkersThatEndBeforeServingAreReplacedEverMoreSlowly(): void
    {
        $this->requireForkedWorkers('only a process can be killed alone');
        $server = $this->worker('echo "served";', boot: 'note(getmypid());');
        $server->allowLog('~^(Worker died|Dead workers)~')->expectLog('keep ending before', 'WARN', times: 1);
        for ($boots = 1; $boots < 30 && !$server->logs('keep ending before'); $boots++) {
            $pid = $server->waitForNotes($boots)[$boots - 1];
            $server->waitForMetric('oxphp_workers_current', 1);
            posix_kill($pid, SIGKILL);
        }
        $this->assertResponse(200, 'served', $server->get());
    }

    public function testAStallIsReportedAndSoIsItsEnd(): void
    {
        $server = $this->pool();
        $pid = $server->get()->json()['pid'];
        $server->waitForMetric('oxphp_workers_idle', 1);
        posix_kill($pid, SIGSTOP);
        $waiting = $server->begin();
        $fields = $server->waitForLog('the pool has idle workers and got nothing done', 'WARN')->fields;
        $this->assertSame([1, 1], [$fields['queue_depth'], $fields['workers_idle']]);
        posix_kill($pid, SIGCONT);
        $this->assertSame(200, $waiting->read()->status);
        $server->waitForLog('PHP pool is reaching workers again', 'INFO');
    }

    public function testWhatPhpWritesToItsOwnStreamsArrivesInWholeLines(): void
    {
        $server = $this->worker('file_put_contents("php://stderr", $_GET["text"]);')->allowStderr('~^(one|two) line$~');
        $server->get('/?text=one');
        $server->get('/?text=+line%0Atwo+line');
        $this->waitUntil(fn () => $server->process->stderr() === "one line\n");
        $this->assertSame("one line\ntwo line\n", $server->stop()->stderr);
    }

    private function pool(array $env = [], string $after = '', array $ini = []): Server
    {
        return $this->worker(self::HANDLER, self::BOOT, $after, env: $env, ini: $ini);
    }

    /** The answers of that many workers, each of which held a request at the same moment. */
    private function occupy(Server $server, int $count): array
    {
        $clients = array_map(fn () => $server->begin('/?block=all'), range(1, $count));
        $server->gate('all')->waitForArrival($count)->open();
        return array_map(fn ($client) => $client->read()->json(), $clients);
    }
}
