<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** The application's own save handlers: how long they last, and what happens when they misbehave. */
final class SessionSaveHandlerTest extends SessionCase
{
    /** @dataProvider waits */
    #[DataProvider('waits')]
    public function testCallbacksMayPark(string $store, string $how): void
    {
        $server = $this->app('$visits = visit(); echo session_id(), $visits;', $store);
        $ids = array_merge(...array_fill(0, 4, ['ada', 'bob', 'cy']));
        $clients = array_map(fn ($id) => $server->begin("/?all=$how", self::as($id)), $ids);
        $counts = [];
        foreach ($clients as $index => $client) {
            $this->assertStringStartsWith($ids[$index], $counts[] = $client->read()->body);
        }
        $this->assertCount(12, array_unique($counts));
        $this->assertSame('ada5', $server->get('/', self::as('ada'))->body);
    }

    public static function waits(): iterable
    {
        foreach (['user at bootstrap', 'user in the request', 'wrapped files at bootstrap'] as $store) {
            yield "$store" => [$store, 'park'];
            yield "$store, in a Fiber" => [$store, 'fiber'];
        }
    }

    /** @dataProvider failures */
    #[DataProvider('failures')]
    public function testAFailingCallbackLeavesNoLockAndIsFollowedByClose(string $step, string $how, int $status): void
    {
        $server = $this->app('visit(); if (isset($_GET["early"])) { session_write_close(); }', 'wrapped files at bootstrap');
        $server->allowLog("~thrown in $step|Cannot redeclare|timeout|recursive manner|Failed to write session~");
        $targets = $how === 'timeout' ? ['ada' => ''] : ['ada' => '', 'bob' => '&early'];
        foreach ($targets as $id => $early) {
            $server->folder->write('notes', '');
            $this->assertSame($status, $server->get("/?trace&$step=$how$early", self::as($id))->status);
            $this->assertSame(['close'], array_values(array_intersect($server->notes(), ['close'])));
            $this->assertTrue(flock(fopen("$server->dir/sessions/sess_$id", 'r'), LOCK_EX | LOCK_NB));
            $this->assertSame(200, $server->get('/', self::as($id))->status);
        }
    }

    public static function failures(): iterable
    {
        foreach (['read', 'write', 'close'] as $step) {
            foreach (['throw' => 500, 'exit' => 200, 'fatal' => 500, 'timeout' => 504] as $how => $status) {
                yield "$how in $step" => [$step, $how, $status];
            }
        }
    }

    public function testACallbackMaySuspendTheApplicationsFiber(): void
    {
        $server = $this->app('
            $fiber = new Fiber(function () { $visits = visit(); session_write_close(); echo $visits; });
            for ($fiber->start(); !$fiber->isTerminated(); $fiber->resume()) { oxphp_usleep(200); }', 'user at bootstrap');
        $responses = $server->getAll(array_fill(0, 4, '/?all=suspend'), self::as('ada'));
        $this->assertEqualsCanonicalizing(['1', '2', '3', '4'], array_column($responses, 'body'));
    }

    public function testAFailedWriteIsLogged(): void
    {
        $server = $this->app('echo visit();', 'user at bootstrap')->expectLog('Failed to write session data', 'WARN', 1);
        $this->assertResponse(200, '1', $server->get('/?write=fail', self::as('ada')));
    }

    public function testTheApplicationCanCatchWhatACallbackThrowsAndTryAgain(): void
    {
        $server = $this->app('
            try { visit(); } catch (RuntimeException $e) { note([$e->getMessage(), $e->getPrevious()?->getMessage()]); }
            $_GET = [];
            echo visit();', 'user at bootstrap');
        $this->assertResponse(200, '1', $server->get('/?read=throw', self::as('ada')));
        $this->assertResponse(200, '2', $server->get('/?read=throw&close=throw', self::as('ada')));
        $this->assertSame([['thrown in read', null], ['thrown in close', 'thrown in read']], $server->notes());
    }

    public function testARequestsHandlerReplacesTheBootstrapsForThatRequestOnly(): void
    {
        $server = $this->app('
            if (isset($_GET["own"])) { session_set_save_handler(new Store("own")); }
            if (isset($_GET["files"])) { ini_set("session.save_handler", "files"); }
            if (isset($_GET["wrapped"])) { session_set_save_handler(new WrappedFiles()); }
            echo visit();
            if (isset($_GET["ends"])) { session_destroy(); }', 'user at bootstrap');
        $targets = ['/', '/?own', '/', '/?files', '/?wrapped', '/?ends', '/', '/?own'];
        $bodies = array_map(fn ($target) => $server->get($target, self::as('ada'))->body, $targets);
        $this->assertSame(['1', '1', '2', '1', '2', '3', '1', '2'], $bodies);
    }

    /** @dataProvider keepLists */
    #[DataProvider('keepLists')]
    public function testWorkerKeepServesApplicationsThatSetUpOnce(?string $keep, string $name, string $file): void
    {
        $server = $this->app(
            'if (!$isSetUp) { $isSetUp = true; session_name("APP"); session_set_save_handler(new Store()); }
            visit();
            echo session_name();',
            boot: '$isSetUp = false;',
            env: ['WORKER_KEEP' => $keep],
        );
        $server->get();
        for ($i = 0; $i < 2; $i++) {
            $this->assertSame($name, $server->get('/?all=park', ['Cookie' => "$name=ada"])->body);
        }
        $this->assertSame('visits|i:2;', $server->folder->read("sessions/$file"));
    }

    public static function keepLists(): array
    {
        return [
            'nothing' => [null, 'PHPSESSID', 'sess_ada'],
            'the handler' => ['session_handler', 'PHPSESSID', 'store_ada'],
            'a setting' => ['session.name', 'APP', 'sess_ada'],
            'all settings, which include the handler' => ['session.*', 'APP', 'store_ada'],
            'both' => ['session_handler,session.*', 'APP', 'store_ada'],
        ];
    }

    public function testAKeptHandlerDoesNotTakeOverASessionThatIsOpenAlready(): void
    {
        $server = $this->app(
            'if (isset($_GET["sets"])) { session_set_save_handler(new Store()); }
            visit();
            if (isset($_GET["waits"])) { ' . self::PARKED . ' }',
            env: ['WORKER_KEEP' => 'session_handler'],
        );
        $earlier = $server->begin('/?waits', self::as('ada'));
        $server->gate()->waitForArrival();
        $server->get('/?sets', self::as('bob'));
        $server->gate()->open();
        $earlier->read();
        $server->get('/', self::as('bob'));
        $this->assertSame('visits|i:1;', $server->folder->read('sessions/sess_ada'));
        $this->assertSame('visits|i:2;', $server->folder->read('sessions/store_bob'));
    }
}
