<?php

namespace Yoke\Tests;

/** Workers and engines that die, hang or never start. */
final class CrashTest extends ServerTestCase
{
    private const DEATH = '~^(Worker died|PHP engine died|Dead workers detected)~';
    /** Spends minutes in one C call, which no time limit can end. */
    private const WEDGE = 'hash_pbkdf2("sha256", "password", "salt", 2_000_000_000);';

    public function testACrashCostsOnlyTheRequestInThatWorker(): void
    {
        $this->requireForkedWorkers('a crash ends them all');
        foreach (['SIGSEGV', 'SIGKILL'] as $signal) {
            $server = $this->worker(
                'note(getmypid()); gate(); echo "done";',
                env: ['PHP_WORKERS' => 2],
                wrapper: ['prlimit', '--core=0'],
            );
            $doomed = $server->begin('/doomed?secret', ['X-Request-ID' => 'the-id']);
            [$pid] = $server->waitForNotes();
            $neighbour = $server->begin();
            $server->gate()->waitForArrival(2);
            $queued = $server->begin();
            $server->waitForMetric('oxphp_queue_depth', 1);
            posix_kill($pid, constant($signal));

            $this->assertContains($doomed->read()->status, [500, 502]);
            $server->gate()->waitForArrival(3)->open();
            $this->assertResponse(200, 'done', $neighbour->read());
            $this->assertResponse(200, 'done', $queued->read());
            $fields = $server->waitForLog('Worker died', 'ERROR')->fields;
            $this->assertSame(
                ["was killed by $signal", $pid, 'GET /doomed', 'the-id'],
                [$fields['cause'], $fields['pid'], $fields['request'], $fields['request_id']],
            );
            $server->waitForLog('Dead workers detected, respawning dead=1 remaining=1 target=2', 'WARN');
        }
    }

    public function testWhenTheEngineDiesQueuedRequestsAndConnectionsSurvive(): void
    {
        $server = $this->worker('isset($_GET["wait"]) && gate(); echo "done";')->allowLog(self::DEATH);
        $idle = $server->connect();
        $idle->get();
        $running = $server->begin('/running?wait');
        $server->gate()->waitForArrival();
        $queued = $server->begin();
        $server->waitForMetric('oxphp_queue_depth', 1);
        $workers = $server->workerPids();
        posix_kill($server->enginePids()[0], SIGKILL);

        $this->assertContains($running->read()->status, [500, 502]);
        $this->assertResponse(200, 'done', $queued->read());
        $this->assertResponse(200, 'done', $idle->get());
        $this->assertSame([], array_filter($workers, Proc::isAlive(...)));
        $server->expectLog('PHP engine died cause=was killed by SIGKILL', 'ERROR', times: 1);
        $server->expectLog('~^Worker died.*request=GET /running~', 'ERROR', times: 1);
    }

    public function testAnEngineThatCannotBootAfterACrashIsRetriedWithOneMessage(): void
    {
        $server = $this->worker('echo "done";', 'if (file_exists("down")) { note(1); throw new Exception("no database"); }');
        $server->allowLog(self::DEATH)->expectLog('no database', 'ERROR', times: 1)->folder->write('down', '');
        posix_kill($server->enginePids()[0], SIGKILL);
        $server->waitForNotes(3);
        unlink("$server->dir/down");
        $server->waitForLog('Reload complete');
        $this->assertResponse(200, 'done', $server->get());
    }

    public function testAnEngineThatStopsAnsweringIsReplaced(): void
    {
        $this->requireForkedWorkers('stopping the engine would stop them too');
        $server = $this->worker(
            'OxPHP\Server\Worker::current()->scheduleExit(); echo "done";',
            env: ['WORKER_BOOT_TIMEOUT_SECONDS' => 1],
            ini: ['max_execution_time' => 0],
        );
        $server->expectLog('The PHP engine did not start a worker', 'ERROR', times: 1)->allowLog('did not exit');
        [$engine] = $server->enginePids();
        posix_kill($engine, SIGSTOP);
        $server->get();
        $this->assertResponse(200, 'done', $server->get());
        $this->waitUntil(fn () => !Proc::isAlive($engine));
    }

    public function testNothingOutlivesAKilledServer(): void
    {
        $server = $this->worker('gate("never");', env: ['PHP_WORKERS' => 2]);
        $running = $server->begin();
        $server->gate('never')->waitForArrival();
        $pids = [...$server->enginePids(), ...$server->workerPids()];
        $server->signal(SIGKILL);
        $server->waitForExit();
        $this->waitUntil(fn () => !array_filter($pids, Proc::isAlive(...)));
        $this->assertSame('', $running->readToClose());
    }

    public function testAsPidOneItReapsOrphans(): void
    {
        $unshare = ['unshare', '--pid', '--fork', '--mount-proc', '--kill-child'];
        $this->skipUnless(Process::run([...$unshare, 'true'])->exitCode === 0, 'Needs the right to make a PID namespace');
        $server = $this->launch(Script::worker('echo exec("true & echo $!");'), wrapper: $unshare);
        $client = $server->connect($server->waitForLog('~^Server listening~')->fields['addr']);
        [$yoke] = Proc::children($server->pid);
        $orphan = (int) $client->get()->body;
        $this->assertGreaterThan(1, $orphan);
        $this->assertDirectoryExists("/proc/$yoke/root/proc/1");
        $this->waitUntil(fn () => !is_dir("/proc/$yoke/root/proc/$orphan"));
        posix_kill($yoke, SIGTERM);
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    public function testStuckRequestsAreCountedByKindAndLeftAlone(): void
    {
        $cases = ['io' => 'sleep(600);', 'cpu' => 'for (;;);', 'c_call' => self::WEDGE];
        $env = ['WORKER_STUCK_SECONDS' => 1, 'WORKER_KILL_GRACE_SECONDS' => 0];
        $servers = array_map(fn ($code) => $this->worker($code, env: $env, ini: ['max_execution_time' => 0]), $cases);
        $clients = array_map(fn ($server) => $server->begin(), $servers);
        foreach ($servers as $kind => $server) {
            $this->waitUntil(fn () => $server->metric('oxphp_worker_stuck_total', ['worker_id' => '0', 'kind' => $kind]), $kind);
            $metrics = $server->metrics();
            $this->assertSame($metrics->value('oxphp_worker_stuck_total'), $metrics->value('oxphp_worker_long_running_total'));
            $this->assertFalse($clients[$kind]->isReadable());
            $server->signal(SIGKILL);
            $server->waitForExit();
        }
    }

    public function testAWorkerThatIgnoresItsDeadlineIsCountedThenKilled(): void
    {
        $server = $this->worker(
            'isset($_GET["park"]) && gate(park: true); isset($_GET["wedge"]) && ' . self::WEDGE . ' echo "done";',
            env: ['WORKER_KILL_GRACE_SECONDS' => 1],
            ini: ['max_execution_time' => 1],
        );
        $parked = $server->allowLog(self::DEATH)->begin('/?park');
        $server->gate()->waitForArrival();
        $this->assertSame(504, $server->get('/report?wedge', ['X-Request-ID' => 'the-id'])->status);
        $this->assertContains($parked->read()->status, [500, 502]);
        $this->assertResponse(200, 'done', $server->get());

        $fields = $server->waitForLog('Worker is stuck past its time limit', 'ERROR')->fields;
        $this->assertSame(['GET /report', 'the-id', 'c_call'], [$fields['request'], $fields['request_id'], $fields['kind']]);
        $this->assertGreaterThanOrEqual(2000, $fields['request_age_ms']);
        $this->assertSame(1, $server->metric('oxphp_worker_stuck_total', ['kind' => 'c_call']));
    }

    public function testARequestThatObeysItsDeadlineKeepsItsWorker(): void
    {
        $server = $this->worker(
            'while (isset($_GET["spin"])); echo "done";',
            env: ['WORKER_KILL_GRACE_SECONDS' => 1],
            ini: ['max_execution_time' => 1],
        );
        $this->assertSame(504, $server->allowLog('~timeout|Maximum execution time~')->get('/?spin')->status);
        $this->assertResponse(200, 'done', $server->get());
        $this->assertSame(1, $server->metric('oxphp_workers_spawned_total'));
    }

    public function testAWorkerThatHangsAfterItsLoopIsKilled(): void
    {
        $server = $this->worker(
            'OxPHP\Server\Worker::current()->scheduleExit(); echo getmypid();',
            after: 'gate("never");',
            env: ['WORKER_BOOT_TIMEOUT_SECONDS' => 1],
            ini: ['max_execution_time' => 0],
        );
        $pid = (int) $server->get()->body;
        $server->waitForLog('Worker did not exit after its loop ended', 'WARN');
        $this->waitUntil(fn () => !Proc::isAlive($pid));
    }

    public function testAFirstBootThatFailsStopsStartUpWithOneMessage(): void
    {
        $cases = [
            'no database' => 'throw new Exception("no database");',
            'oxphp_worker' => 'return;',
            'was killed by SIGKILL' => 'exec("kill -9 " . getmypid());',
            'WORKER_BOOT_TIMEOUT_SECONDS' => 'gate("never");',
        ];
        foreach ($cases as $cause => $boot) {
            $timeout = $cause === 'WORKER_BOOT_TIMEOUT_SECONDS' ? 1 : null;
            $result = $this->runToExit(Script::worker('', $boot), env: ['PHP_WORKERS' => 3, 'WORKER_BOOT_TIMEOUT_SECONDS' => $timeout]);
            $this->assertNotSame(0, $result->exitCode);
            $this->assertCount(1, preg_grep('/' . $cause . '/', explode("\n", $result->output())), $result->output());
        }
    }

    public function testTheEngineStartsWithOnlyItsOwnDescriptorsAndSignals(): void
    {
        $folder = new Folder();
        $probe = '#!/bin/bash
            { readlink /proc/$$/fd/{0,99}; cut -d" " -f1,6 /proc/$$/stat; grep -E "^Sig(Blk|Ign)" /proc/self/status; } > probe
            exit 3';
        $result = $this->runToExit(
            env: ['PHP_ENGINE' => $folder->write('engine', $probe, 0755), 'PATH' => '/usr/bin:/bin'],
            wrapper: ['bash', '-c', 'trap "" USR1; exec 99</dev/zero "$@"', 'bash'],
            folder: $folder,
        );
        $this->assertStringContainsString('exited with status 3 before PHP was up', $result->output());
        $this->assertMatchesRegularExpression('~^/dev/null\n(\d+) \1\nSigBlk:\t0+\nSigIgn:\t0+\n$~', $folder->read('probe'));
    }

    public function testAnEngineOutOfTheUsersReachStillStarts(): void
    {
        $this->requireRoot('only root becomes another user');
        $private = new Folder();
        $engine = $private->write('yoke-engine', file_get_contents(getenv('PHP_ENGINE') ?: Build::program('yoke-engine')), 0755);
        chmod($private->path, 0700);
        $server = $this->worker('echo "done";', env: ['PHP_ENGINE' => $engine]);
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertResponse(200, 'done', $server->get());
    }
}
