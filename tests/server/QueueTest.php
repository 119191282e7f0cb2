<?php

namespace Yoke\Tests;

final class QueueTest extends ServerTestCase
{
    private const HANDLER = 'note($_SERVER["REQUEST_URI"]); gate(); echo $_SERVER["REQUEST_URI"];';

    public function testAFullQueueRefusesAtOnce(): void
    {
        [$server, $running] = $this->busyServer(['QUEUE_CAPACITY' => 2, 'ACCESS_LOG' => 'error']);
        $queued = [$this->enqueue($server, '/1', 1), $this->enqueue($server, '/2', 2)];
        $refused = $server->begin('/refused');
        $this->assertOverloaded($server, 'queue_full', $refused->read());

        $server->gate()->open();
        $this->assertSame(['/running', '/1', '/2'], array_map(fn ($client) => $client->read()->body, [$running, ...$queued]));
        $this->assertResponse(200, '/again', $refused->get('/again'));
        $this->assertSame(['/running', '/1', '/2', '/again'], $server->notes());
    }

    public function testARequestThatWaitedTooLongNeverRuns(): void
    {
        $this->assertRefusedWhileBusy(300, 'wait_timeout');
    }

    public function testWithoutAWaitARequestNeedsAFreeWorker(): void
    {
        $this->assertRefusedWhileBusy(0, 'queue_full');
    }

    public function testARequestWhoseClientLeftTheQueueNeverRuns(): void
    {
        [$server, $running] = $this->busyServer(['ACCESS_LOG' => 'error']);
        $this->enqueue($server, '/closed', 1)->close();
        $server->waitForLog('path=/closed status=499');
        $this->enqueue($server, '/reset', 1)->reset();
        $server->waitForLog('path=/reset status=499');

        $server->gate()->open();
        $running->read();
        $running->get('/next');
        $this->assertSame(['/running', '/next'], $server->notes());
        $this->assertSame(2, $server->metric('oxphp_request_cancelled_total', ['reason' => 'client_abort']));
        $this->assertSame(0, $server->metric('oxphp_abandoned_work_total'));
    }

    public function testARunningRequestOutlivesItsClient(): void
    {
        $server = $this->worker('gate(); echo str_repeat("x", 1 << 20); note("done");');
        $client = $server->begin();
        $server->gate()->waitForArrival();
        $client->reset();
        $server->waitForMetric('oxphp_abandoned_work_total', 1);
        $server->gate()->open();
        $this->assertSame(['done'], $server->waitForNotes());
    }

    public function testAClientThatOnlyStopsSendingGetsItsAnswers(): void
    {
        $server = $this->worker('echo $_SERVER["REQUEST_URI"];');
        for ($i = 0; $i < 50; $i++) {
            $client = $server->begin('/1')->sendRequest('GET', '/2')->halfClose();
            $this->assertSame(['/1', '/2', ''], [$client->read()->body, $client->read()->body, $client->readToClose()]);
        }
    }

    public function testADrainAnswersAllThatWasSent(): void
    {
        [$server, $running] = $this->busyServer(['GATEWAY_THREADS' => 2]);
        $running->sendRequest('GET', '/pipelined');
        $queued = $this->enqueue($server, '/queued', 1);
        $uploading = $server->connect()->sendRequest('POST', '/uploading', ['Content-Length' => 2], 'a');
        $idle = $server->connect();

        // These are still in the listen backlog when the signal comes.
        $server->signal(SIGSTOP);
        $backlog = array_map(fn ($i) => $server->begin("/$i"), range(0, 99));
        $server->signal(SIGTERM);
        $server->signal(SIGCONT);
        $this->assertSame('', $idle->readToClose());
        $this->waitUntil(fn () => !Client::canConnect($server->address), 'the listener to close');

        $server->gate()->open();
        $this->assertSame(['/running', '/pipelined'], [$running->read()->body, $running->read()->body]);
        $this->assertSame('close', $queued->read()->header('Connection'));
        $this->assertResponse(200, '/uploading', $uploading->send('b')->read());
        foreach ($backlog as $i => $client) {
            $this->assertResponse(200, "/$i", $client->read());
        }
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    public function testWhatIsStillQueuedAtTheEndOfADrainGets503(): void
    {
        [$server, $running] = $this->busyServer(['DRAIN_TIMEOUT_SECONDS' => 0]);
        $server->allowLog('Drain timeout reached')->allowLog('Request cancelled');
        $uploading = $server->connect()->sendRequest('POST', '/uploading', ['Content-Length' => 2], 'a');
        $queued = $this->enqueue($server, '/queued', 1);
        $server->signal(SIGTERM);
        foreach ([$queued->read(), $uploading->read()] as $response) {
            $this->assertSame([503, '5'], [$response->status, $response->header('Retry-After')]);
        }
        $this->assertSame(503, $running->read()->status);
        $this->assertSame(0, $server->waitForExit()->exitCode);
        $this->assertSame(['/running'], $server->notes());
    }

    private function assertRefusedWhileBusy(int $waitMs, string $reason): void
    {
        [$server, $running] = $this->busyServer(['QUEUE_WAIT_TIMEOUT_MS' => $waitMs, 'ACCESS_LOG' => 'error']);
        $this->assertOverloaded($server, $reason, $server->get('/refused'));
        $server->gate()->open();
        $this->assertResponse(200, '/running', $running->read());
        $this->assertResponse(200, '/next', $running->get('/next'));
        $this->assertSame(['/running', '/next'], $server->notes());
    }

    private function assertOverloaded(Server $server, string $reason, Response $response): void
    {
        $this->assertResponse(503, 'Site is overloaded', $response);
        $this->assertSame('3', $response->header('Retry-After'));
        $this->assertSame(1, $server->metric('oxphp_admission_refused_total', ['reason' => $reason]));
        $this->assertSame(1, $server->metric('oxphp_admission_refused_total'));
        $server->waitForLog('path=/refused status=503');
        $fields = $server->waitForLog('PHP admission has started shedding requests under overload', 'WARN')->fields;
        $this->assertSame([1, 1], [$fields['refused'], $fields["refused_$reason"]]);
    }

    /** @return array{Server, Client} a server whose only worker is at the gate, and that request's client */
    private function busyServer(array $env): array
    {
        $server = $this->worker(self::HANDLER, env: $env);
        $running = $server->begin('/running');
        $server->gate()->waitForArrival();
        return [$server, $running];
    }

    private function enqueue(Server $server, string $target, int $depth): Client
    {
        $client = $server->begin($target);
        $server->waitForMetric('oxphp_queue_depth', $depth);
        return $client;
    }
}
