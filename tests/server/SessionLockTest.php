<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Requests with the same session id take turns. */
final class SessionLockTest extends SessionCase
{
    /** @dataProvider stores */
    #[DataProvider('stores')]
    public function testNoUpdateIsLostOnOneWorker(string $store): void
    {
        $this->assertNoUpdateIsLost($this->app('echo visit();', $store));
    }

    /** @dataProvider lockingStores */
    #[DataProvider('lockingStores')]
    public function testNoUpdateIsLostOnTwoWorkers(string $store): void
    {
        $this->assertNoUpdateIsLost($this->app('echo visit();', $store, env: ['PHP_WORKERS' => 2]));
    }

    public function testTurnsAlsoHoldWhenSessionStartChoosesTheHandler(): void
    {
        $this->requireExtension('redis');
        $options = var_export(['save_handler' => 'redis', 'save_path' => "unix://{$this->redis()}"], true);
        $this->assertNoUpdateIsLost($this->app("session_start($options);" . '
            $count = $_SESSION["n"] ?? 0; act("pause"); echo $_SESSION["n"] = $count + 1;'));
    }

    private function assertNoUpdateIsLost(Server $server): void
    {
        $responses = $server->getAll(array_fill(0, 40, '/?pause=park'), self::as('ada'));
        $this->assertEqualsCanonicalizing(range(1, 40), array_map('intval', array_column($responses, 'body')));
    }

    /** @dataProvider endings */
    #[DataProvider('endings')]
    public function testTheWaiterGetsItsTurnHoweverTheHolderEnds(string $store, string $how, int $status): void
    {
        $server = $this->app('note("started"); echo visit(); if ($_GET) { ' . self::PARKED . ' act("end"); }', $store);
        $server->allowLog('~thrown in end|Cannot redeclare|timeout~');
        $holder = $server->begin("/?end=$how", self::as('ada'));
        $server->gate()->waitForArrival();
        $waiter = $server->begin('/', self::as('ada'));
        $server->waitForNotes(2);
        $server->gate()->open();
        $this->assertSame($status, $holder->read()->status);
        $this->assertResponse(200, '2', $waiter->read());
    }

    public static function endings(): iterable
    {
        foreach (['files', 'redis with locking', 'user at bootstrap'] as $store) {
            foreach (['throw' => 500, 'exit' => 200, 'fatal' => 500, 'timeout' => 504] as $how => $status) {
                yield "$store, $how" => [$store, $how, $status];
            }
        }
    }

    public function testAStreamWhoseClientLeftWritesAndUnlocks(): void
    {
        $server = $this->app('echo visit(); while ($_GET) { echo "."; oxphp_stream_flush(); oxphp_usleep(1000); }');
        $stream = $server->begin('/?stream', self::as('ada'));
        $stream->readUntil('.');
        $stream->close();
        $this->assertResponse(200, '2', $server->get('/', self::as('ada')));
    }

    /** @dataProvider lockingStores */
    #[DataProvider('lockingStores')]
    public function testCrossedLocksOnTwoWorkersDoNotDeadlock(string $store): void
    {
        // With room for two requests each, every worker gets one holder and then one waiter.
        $server = $this->app('
            if (isset($_GET["holds"])) {
                session_id("of" . oxphp_worker_id());
                visit();
                gate("busy");' . self::PARKED . '
            } else {
                session_id("of" . (1 - oxphp_worker_id()));
                note(oxphp_worker_id());
                echo visit();
            }', $store, env: ['PHP_WORKERS' => 2, 'WORKER_MAX_CONCURRENCY' => 2]);
        $holders = [$server->begin('/?holds'), $server->begin('/?holds')];
        $server->gate('busy')->waitForArrival(2)->open();
        $server->gate()->waitForArrival(2);
        $waiters = [$server->begin(), $server->begin()];
        $this->assertEqualsCanonicalizing([0, 1], $server->waitForNotes(2));
        $server->gate()->open();
        $this->assertSame(['', '', '2', '2'], array_map(fn ($client) => $client->read()->body, [...$holders, ...$waiters]));
    }

    /** @dataProvider waits */
    #[DataProvider('waits')]
    public function testTheDeadlineEndsAWaitAndTheWaiterWritesNothing(string $store, int $workers): void
    {
        $server = $this->app('
            if (isset($_GET["waits"])) {
                set_time_limit(1);
                register_shutdown_function(function () { note(session_status()); $_SESSION["visits"] = 99; });
            }
            $visits = visit();
            if (isset($_GET["holds"])) {
                session_write_close();
                session_start();
                gate(park: ' . (int) ($workers === 1) . ');
                session_abort();
            }
            echo $visits;
        ', $store, env: ['PHP_WORKERS' => $workers]);
        $server->expectLog('Request cancelled (timeout)', times: 1);
        $holder = $server->begin('/?holds', self::as('ada'));
        $server->gate()->waitForArrival();
        $this->assertSame(504, $server->get('/?waits', self::as('ada'))->status);
        $this->assertSame([PHP_SESSION_NONE], $server->notes());
        $server->gate()->open();
        $this->assertResponse(200, '1', $holder->read());
        $this->assertResponse(200, '2', $server->get('/', self::as('ada')));
    }

    public static function waits(): array
    {
        return [
            'for its turn' => ['user at bootstrap', 1],
            'for a file' => ['files', 2],
            'for a file, in a subclass' => ['wrapped files at bootstrap', 2],
            'for Redis' => ['redis with locking', 2],
        ];
    }

    /** @dataProvider holders */
    #[DataProvider('holders')]
    public function testParkedRequestsRunDuringAWaitButNoNewOneIsAdmitted(string $holder): void
    {
        $server = $this->app('
            if (isset($_GET["before"])) { note($_GET["before"]); }
            if ($_COOKIE) { visit(); }
            if (isset($_GET["gate"])) { ' . self::PARKED . ' }
            note($_GET["name"]);');
        if ($holder === 'another process') {
            flock($lock = fopen($server->folder->write('sessions/sess_ada', ''), 'r'), LOCK_EX);
        }
        $clients = [
            $server->begin('/?name=holder&gate=holder', isset($lock) ? [] : self::as('ada')),
            $server->begin('/?name=parked&gate=gate'),
        ];
        $server->gate('holder')->waitForArrival();
        $server->gate()->waitForArrival();
        $clients[] = $server->begin('/?before=waiting&name=waiter', self::as('ada'));
        $server->waitForNotes();
        $clients[] = $server->begin('/?name=new');
        $server->waitForMetric('oxphp_queue_depth', 1);
        $server->gate()->open();
        $server->waitForNotes(2);
        $server->gate('holder')->open();
        $server->waitForNotes(3);
        $lock = null;
        array_map(fn ($client) => $client->read(), $clients);
        $this->assertSame(['waiting', 'parked', 'holder', 'waiter', 'new'], $server->notes());
    }

    public static function holders(): array
    {
        return self::cases('another process', 'a neighbour');
    }

    public function testWhereItCannotWaitSessionStartFailsAndSaysWhy(): void
    {
        $server = $this->app('
            if ($_GET) { visit(); ' . self::PARKED . ' return; }
            spl_autoload_register(fn () => note(session_start()));
            class_exists("Missing");');
        $server->expectLog('Another request of this worker has the session open')->allowLog('Failed to initialize storage');
        $holder = $server->begin('/?holds', self::as('ada'));
        $server->gate()->waitForArrival();
        $server->get('/', self::as('ada'));
        $this->assertSame([false], $server->notes());
        $server->gate()->open();
        $this->assertSame(200, $holder->read()->status);
    }
}
