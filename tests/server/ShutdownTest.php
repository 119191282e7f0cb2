<?php

namespace Yoke\Tests;

/** Stopping: what gets to finish, what is cancelled, and that it always ends. */
final class ShutdownTest extends ServerTestCase
{
    public function testEitherSignalRunsTheCodeAfterEachLoop(): void
    {
        foreach ([SIGTERM, SIGINT] as $signal) {
            $server = $this->worker('', after: 'note(oxphp_worker_id());', env: ['PHP_WORKERS' => 2]);
            $result = $server->stop($signal);
            $this->assertEqualsCanonicalizing([0, 1], $server->notes());
            $this->assertSame(
                ['Received shutdown signal, draining connections', 'All connections drained', 'Server stopped'],
                array_column($result->logs('~^(Received shutdown|All connections|Server stopped)~', 'INFO'), 'message'),
            );
        }
    }

    public function testRunningParkedAndQueuedRequestsFinishWhileNewClientsAreRefused(): void
    {
        $server = $this->worker('gate(park: isset($_GET["park"])); echo "done";', env: ['WORKER_DRAIN_SECONDS' => 0]);
        $clients = [$server->begin('/?park')];
        $server->gate()->waitForArrival();
        $clients[] = $server->begin();
        $server->gate()->waitForArrival(2);
        $clients[] = $server->begin();
        $server->waitForMetric('oxphp_queue_depth', 1);

        $server->signal(SIGTERM);
        $this->waitUntil(fn () => !Client::canConnect($server->address));
        $this->assertSame(503, $server->internal('/readyz')->status);
        $server->gate()->open();
        foreach ($clients as $client) {
            $this->assertResponse(200, 'done', $client->read());
            $client->close();
        }
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    public function testAWorkerThatRecyclesDuringTheDrainIsReplacedForWhatIsQueued(): void
    {
        $server = $this->worker('gate(); OxPHP\Server\Worker::current()->scheduleExit(); echo "done";');
        $clients = array_map(fn () => $server->begin(), range(1, 3));
        $server->waitForMetric('oxphp_queue_depth', 2);
        $server->signal(SIGTERM);
        $server->waitForLog('Received shutdown signal');
        $server->gate()->open();
        array_map(fn ($client) => $this->assertResponse(200, 'done', $client->read()), $clients);
    }

    public function testWorkAfterAnEarlyResponseFinishes(): void
    {
        $server = $this->worker(
            'echo "early"; fastcgi_finish_request(); gate(park: true); note("finished");',
            env: ['WORKER_DRAIN_SECONDS' => 0],
        );
        $this->assertResponse(200, 'early', $server->get());
        $server->signal(SIGTERM);
        $this->waitUntil(fn () => !Client::canConnect($server->address));
        $server->gate()->open();
        $this->assertSame(0, $server->waitForExit()->exitCode);
        $this->assertSame(['finished'], $server->notes());
    }

    public function testEventStreamsEndAtOnce(): void
    {
        $server = $this->worker('
            register_shutdown_function("note", "shutdown function");
            header("Content-Type: text/event-stream");
            echo "data: first\n\n";
            flush();
            gate("never", park: true);');
        $stream = $server->allowLog('cancelled')->begin();
        $stream->readUntil("first\n\n");
        $server->signal(SIGTERM);
        $stream->readToClose();
        $stream->close();
        $this->assertSame([], $server->waitForExit()->logs('Drain timeout reached'));
        $this->assertSame(['shutdown function'], $server->notes());
    }

    public function testAtTheDrainTimeoutWhatIsLeftGets503AndItsShutdownFunctions(): void
    {
        $server = $this->worker(
            'register_shutdown_function("note", $_GET["name"]); gate("never", park: $_GET["name"] === "parked");',
            after: 'note("after the loop");',
            env: ['DRAIN_TIMEOUT_SECONDS' => 1],
        );
        $clients = [$server->allowLog('cancelled')->begin('/?name=parked')];
        $server->gate('never')->waitForArrival();
        $clients[] = $server->begin('/?name=running');
        $server->gate('never')->waitForArrival(2);
        $clients[] = $server->begin('/?name=queued');
        $server->waitForMetric('oxphp_queue_depth', 1);

        $server->expectLog('Drain timeout reached, cancelling in-flight requests', 'WARN', times: 1)->signal(SIGTERM);
        foreach ($clients as $client) {
            $response = $client->read();
            $this->assertSame(503, $response->status);
            $this->assertNotNull($response->header('Retry-After'));
            $client->close();
        }
        $this->assertSame(0, $server->waitForExit()->exitCode);
        $this->assertEqualsCanonicalizing(['parked', 'running', 'after the loop'], $server->notes());
    }

    public function testNeitherAWedgedRequestNorCodeAfterTheLoopCanKeepTheServerAlive(): void
    {
        $server = $this->worker(
            'note("wedged"); hash_pbkdf2("sha256", "password", "salt", 2_000_000_000);',
            after: 'gate("never");',
            env: ['PHP_WORKERS' => 2, 'DRAIN_TIMEOUT_SECONDS' => 0],
            ini: ['max_execution_time' => 0],
        );
        $wedged = $server->allowLog('~Drain timeout|cancelled~')->expectLog('Forcing shutdown', 'WARN', times: 1)->begin();
        $server->waitForNotes();
        $server->signal(SIGTERM);
        $this->assertGreaterThanOrEqual(500, $wedged->read()->status);
        $wedged->close();
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    public function testABootThatHangsDoesNotHoldUpTheShutdown(): void
    {
        $starting = $this->launch(Script::worker('', 'gate("never");'));
        $starting->gate('never')->waitForArrival();
        $this->assertSame([], $starting->stop()->logs('~^Server listening~'));

        $reloading = $this->worker('', after: 'note("left");');
        $reloading->folder->write('worker.php', Script::worker('', 'gate("never");'));
        $reloading->signal(SIGHUP);
        $reloading->gate('never')->waitForArrival();
        $reloading->stop();
        $this->assertSame(['left'], $reloading->notes());
    }
}
