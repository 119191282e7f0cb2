<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** A session belongs to one request. */
final class SessionTest extends SessionCase
{
    private const LOOK = 'echo json_encode([session_status(), session_id(), $_SESSION ?? null]);';
    private const NOTHING = [PHP_SESSION_NONE, '', null];

    /** @dataProvider stores */
    #[DataProvider('stores')]
    public function testTheNextRequestStartsWithoutTheLastSession(string $store): void
    {
        $server = $this->app('if ($_GET) { visit(); }' . self::LOOK, $store);
        $this->assertSame([PHP_SESSION_ACTIVE, 'ada', ['visits' => 1]], $server->get('/?go', self::as('ada'))->json());
        $this->assertSame(self::NOTHING, $server->get('/', self::as('ada'))->json());
        $this->assertSame([PHP_SESSION_ACTIVE, 'bob', ['visits' => 1]], $server->get('/?go', self::as('bob'))->json());
        $stranger = $server->get('/?go');
        $this->assertSame([PHP_SESSION_ACTIVE, $stranger->cookie('PHPSESSID'), ['visits' => 1]], $stranger->json());
        $this->assertSame([PHP_SESSION_ACTIVE, 'ada', ['visits' => 2]], $server->get('/?go', self::as('ada'))->json());
    }

    /** @dataProvider stores */
    #[DataProvider('stores')]
    public function testOverlappingRequestsNeverSeeEachOthersSession(string $store): void
    {
        $server = $this->app('
            if (isset($_GET["name"])) { session_start(); $_SESSION["name"] = $_GET["name"]; }
            if (isset($_GET["closes"])) { session_write_close(); }
            if (isset($_GET["waits"])) { ' . self::PARKED . ' }' . self::LOOK, $store);
        $earlier = $server->begin('/?waits');
        $server->gate()->waitForArrival();
        $open = $server->begin('/?waits&name=Ada', self::as('ada'));
        $closed = $server->begin('/?waits&closes&name=Bob', self::as('bob'));
        $server->gate()->waitForArrival(3);

        $this->assertSame(self::NOTHING, $server->get()->json());
        $later = $server->get('/?name=Cy');
        $this->assertNotContains($later->cookie('PHPSESSID'), ['ada', 'bob', null]);
        $this->assertSame([PHP_SESSION_ACTIVE, $later->cookie('PHPSESSID'), ['name' => 'Cy']], $later->json());

        $server->gate()->open();
        $this->assertSame(self::NOTHING, $earlier->read()->json());
        $this->assertSame([PHP_SESSION_ACTIVE, 'ada', ['name' => 'Ada']], $open->read()->json());
        $this->assertSame([PHP_SESSION_NONE, 'bob', ['name' => 'Bob']], $closed->read()->json());
    }

    public function testItIsWrittenAndUnlockedAsItsRequestEndsWhileOthersAreInFlight(): void
    {
        $server = $this->app('visit(); if ($_GET) { ' . self::PARKED . ' }');
        $neighbour = $server->begin('/?waits', self::as('bob'));
        $server->gate()->waitForArrival();
        $server->get('/', self::as('ada'));
        $this->assertSame('visits|i:1;', $server->folder->read('sessions/sess_ada'));
        $this->assertTrue(flock(fopen("$server->dir/sessions/sess_ada", 'r'), LOCK_EX | LOCK_NB));
        $this->assertFalse(flock(fopen("$server->dir/sessions/sess_bob", 'r'), LOCK_EX | LOCK_NB));
        $server->gate()->open();
        $this->assertSame(200, $neighbour->read()->status);
    }

    public function testWriteCloseWritesAndUnlocksAtOnce(): void
    {
        $server = $this->app('echo visit(); session_write_close(); if ($_GET) { ' . self::PARKED . ' }');
        $first = $server->begin('/?waits', self::as('ada'));
        $server->gate()->waitForArrival();
        $this->assertSame('2', $server->get('/', self::as('ada'))->body);
        $server->gate()->open();
        $this->assertSame('1', $first->read()->body);
        $this->assertSame('visits|i:2;', $server->folder->read('sessions/sess_ada'));
    }

    public function testTheWriteComesAfterShutdownFunctionsAndUnderTheRequestsOwnSettings(): void
    {
        $server = $this->app('
            ini_set("serialize_precision", $_GET["digits"]);
            session_start();
            register_shutdown_function(function () { oxphp_usleep(1); $_SESSION["pi"] = M_PI; });' . self::PARKED);
        $clients = [$server->begin('/?digits=3', self::as('ada')), $server->begin('/?digits=5', self::as('bob'))];
        $server->gate()->waitForArrival(2)->open();
        array_map(fn ($client) => $client->read(), $clients);
        $this->assertSame('pi|d:3.14;', $server->folder->read('sessions/sess_ada'));
        $this->assertSame('pi|d:3.1416;', $server->folder->read('sessions/sess_bob'));
    }

    public function testSessionSettingsAreTheRequestsOwn(): void
    {
        $server = $this->app('
            if ($_GET) {
                session_name("MINE");
                session_save_path(__DIR__ . "/tmp");
                ini_set("session.serialize_handler", "php_serialize");
                session_set_save_handler(new WrappedFiles());
            }
            visit();
            if ($_GET) { ' . self::PARKED . ' }
            echo session_name(), " ", basename(session_save_path()), " ", ini_get("session.save_handler");');
        $own = $server->begin('/?own', ['Cookie' => 'MINE=ada']);
        $server->gate()->waitForArrival();
        $this->assertSame('PHPSESSID sessions files', $server->get('/', self::as('bob'))->body);
        $server->gate()->open();
        $this->assertSame('MINE tmp user', $own->read()->body);
        $this->assertSame('PHPSESSID sessions files', $server->get('/', self::as('bob'))->body);
        $this->assertSame(serialize(['visits' => 1]), $server->folder->read('tmp/sess_ada'));
        $this->assertSame('visits|i:2;', $server->folder->read('sessions/sess_bob'));
    }

    /** @dataProvider stores */
    #[DataProvider('stores')]
    public function testStrictModeAndRegeneration(string $store): void
    {
        $isStrict = in_array($store, ['files', 'redis', 'redis with locking']);
        $server = $this->app(
            '$visits = visit(); if ($_GET) { session_regenerate_id(true); oxphp_usleep(1); } echo $visits;',
            $store,
            ini: ['session.use_strict_mode' => (int) $isStrict],
        );
        $first = $server->get('/', self::as('made-up'));
        $this->assertSame($isStrict, $first->cookie('PHPSESSID') !== null);
        $old = $first->cookie('PHPSESSID') ?? 'made-up';
        $new = $server->get('/?regenerate', self::as($old))->cookie('PHPSESSID');
        $this->assertNotContains($new, [$old, null]);
        $this->assertSame('3', $server->get('/', self::as($new))->body);
        $this->assertSame('1', $server->get('/', self::as($old))->body);
    }

    public function testReadAndCloseHoldsNothing(): void
    {
        $server = $this->app('
            if (!$_GET) { exit((string) visit()); }
            session_start(["read_and_close" => true]);' . self::PARKED . 'echo $_SESSION["visits"]++;');
        $server->get('/', self::as('ada'));
        $reader = $server->begin('/?read', self::as('ada'));
        $server->gate()->waitForArrival();
        $this->assertSame('2', $server->get('/', self::as('ada'))->body);
        $this->assertSame('3', $server->get('/', self::as('ada'))->body);
        $server->gate()->open();
        $this->assertSame('1', $reader->read()->body);
        $this->assertSame('4', $server->get('/', self::as('ada'))->body);
    }

    /** @dataProvider bootstrapStores */
    #[DataProvider('bootstrapStores')]
    public function testAutoStartOpensEachRequestsSessionAndNoneForTheBootstrap(string $store): void
    {
        $server = $this->app(
            '$visits = $_SESSION["visits"] ?? 0; oxphp_usleep(500); echo session_id(), $_SESSION["visits"] = $visits + 1;',
            $store,
            boot: 'note([session_status(), session_id()]);',
            ini: ['session.auto_start' => 1],
        );
        $bodies = array_column($server->getAll(['/', '/', '/'], self::as('ada')), 'body');
        $this->assertEqualsCanonicalizing(['ada1', 'ada2', 'ada3'], $bodies);
        $stranger = $server->get();
        $this->assertSame($stranger->cookie('PHPSESSID') . '1', $stranger->body);
        $this->assertSame([[PHP_SESSION_NONE, '']], $server->notes());
    }

    public static function bootstrapStores(): array
    {
        return self::cases('files', 'redis', 'user at bootstrap');
    }

    public function testASessionThatTheBootstrapLeftOpenIsWrittenBeforeTheFirstRequest(): void
    {
        $server = $this->app('if ($_GET) { visit(); }' . self::LOOK, boot: 'session_id("boot"); visit();');
        $this->assertSame(self::NOTHING, $server->get()->json());
        $this->assertSame(['visits' => 2], $server->get('/?go', self::as('boot'))->json()[2]);
    }

    public function testSidAndRewrittenLinksNameOnlyTheRequestsOwnSession(): void
    {
        $server = $this->app(
            'if (!$_GET) { exit(@constant("SID") . "<a href=\"/x\">"); }
            @session_start();
            function_exists("sid") || eval("function sid() { return @SID; }");
            if (isset($_GET["destroys"])) { session_destroy(); }
            if (isset($_GET["waits"])) { ' . self::PARKED . ' }
            echo sid(), "<a href=\"/x\">";',
            boot: '@ini_set("session.use_only_cookies", "0"); @ini_set("session.use_trans_sid", "1");',
        );
        $expected = fn ($id) => "PHPSESSID=$id<a href=\"/x?PHPSESSID=$id\">";
        $ada = $server->begin('/?waits&PHPSESSID=ada');
        $cy = $server->begin('/?waits&destroys&PHPSESSID=cy');
        $server->gate()->waitForArrival(2);
        $this->assertSame('<a href="/x">', $server->get()->body);
        $this->assertSame($expected('bob'), $server->get('/?PHPSESSID=bob')->body);
        $server->gate()->open();
        $this->assertSame($expected('ada'), $ada->read()->body);
        $this->assertSame($expected('cy'), $cy->read()->body);
        $server->get('/?destroys&PHPSESSID=dee');
        $this->assertSame('<a href="/x">', $server->get()->body);
    }

    public function testAnApplicationsOwnSidConstantIsLeftAlone(): void
    {
        $server = $this->app('oxphp_usleep(1); echo SID;', boot: 'define("SID", "mine");');
        $this->assertSame(['mine', 'mine'], [$server->get()->body, $server->get()->body]);
    }

    public function testObjectsInTheSessionAreDestructedInTheirRequest(): void
    {
        $server = $this->app(
            'session_start(); $_SESSION["o"] = new Noisy(); if ($_GET) { session_destroy(); }',
            boot: 'class Noisy { function __destruct() { note(oxphp_request_id()); } }',
        );
        $ids = [$server->get()->header('X-Request-ID'), $server->get('/?destroy')->header('X-Request-ID')];
        $this->assertSame($ids, $server->notes());
    }

    public function testASessionThatALateDestructorOpensIsNotLeftLocked(): void
    {
        $server = $this->app(
            'if ($_GET) { set_error_handler(new Late()); } else {' . self::LOOK . '}',
            boot: 'class Late { function __invoke() {} function __destruct() { session_id("ada"); note(session_start()); } }',
            ini: ['session.use_cookies' => 0, 'session.cache_limiter' => ''],
        );
        $server->get('/?late', self::as('ada'));
        $this->assertSame([true], $server->notes());
        $this->assertTrue(flock(fopen("$server->dir/sessions/sess_ada", 'r'), LOCK_EX | LOCK_NB));
        $this->assertSame(self::NOTHING, $server->get()->json());
    }

    public function testUploadProgressLeavesNoSessionBehind(): void
    {
        $server = $this->app(
            'if ($_FILES) { exit((string) visit()); }' . self::LOOK,
            ini: ['session.upload_progress.enabled' => 1, 'session.upload_progress.cleanup' => 0],
        );
        $body = "--b\r\nContent-Disposition: form-data; name=\"PHP_SESSION_UPLOAD_PROGRESS\"\r\n\r\nup\r\n"
            . "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"f\"\r\n\r\ndata\r\n--b--\r\n";
        $response = $server->post('/', $body, self::as('ada') + ['Content-Type' => 'multipart/form-data; boundary=b']);
        $this->assertResponse(200, '1', $response);
        $this->assertSame(self::NOTHING, $server->get()->json());
    }

    /** @dataProvider stores */
    #[DataProvider('stores')]
    public function testMemoryStaysFlat(string $store): void
    {
        $server = $this->app('visit(); session_regenerate_id(true); $_GET["m"] && print memory_get_usage();', $store);
        $client = $server->connect();
        $measure = function () use ($client) {
            for ($i = 0; $i < 100; $i++) {
                $client->get('/?m=0', self::as('ada'));
            }
            return (int) $client->get('/?m=1', self::as('ada'))->body;
        };
        $measure();
        $before = $measure();
        $this->assertLessThan(1600, $measure() - $before);
    }
}
